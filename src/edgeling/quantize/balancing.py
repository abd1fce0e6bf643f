"""Rounding the weights of a model's first convolution so that each kernel's errors cancel.

Neighbouring pixels of a photo are nearly equal, so the errors of a kernel's weights add up. Most such kernels detect
edges, and should give almost nothing there: the sum of their errors would drown a faint edge.
"""

import torch
from torch.fx import Node

from ..frontend.fx_nodes import argument
from .operators import is_transposed, name_of, shape_of

_MOST_COLOURS = 4


def reads_an_image(layer: Node) -> bool:
    """Whether it slides a window over so few channels that they are likely to be colours.

    A transformer's patch embedding does not count. The gain was measured only for windows that overlap.
    """
    if name_of(layer) not in ("conv2d", "convolution") or is_transposed(layer) or argument(layer, "groups") != 1:
        return False
    shape = shape_of(argument(layer, "weight"))
    return len(shape) == 4 and shape[1] <= _MOST_COLOURS and shape[2] > argument(layer, "stride")[0]


def balanced_levels(exact: torch.Tensor) -> torch.Tensor:
    """Whole numbers for a convolution's weights, which are given in steps. Each kernel's sum is off by at most a half.

    Those weights that are nearest to halfway are rounded the other way, as many as it takes.
    """
    kernels = exact.flatten(2)
    levels = kernels.round()
    errors = kernels - levels
    missing = errors.sum(-1, keepdim=True).round()
    direction = missing.sign()
    places = (errors * direction).argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
    return (levels + direction * (places < missing.abs())).view_as(exact)
