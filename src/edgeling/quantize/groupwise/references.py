"""What the two group-wise operators compute, in PyTorch, for the evaluator."""

import torch
from torch import Tensor

from ...ir import reference
from .blocks import PANEL, mixed_groups, unpack

LINEAR = "edgeling.grouped_linear.default"
EMBEDDING = "edgeling.grouped_embedding.default"
_PANELS_AT_ONCE = 64


def block_product(rows: Tensor, residual: Tensor | None, weight: Tensor, bias: Tensor | None, columns: int) -> Tensor:
    # A few panels at a time, since all of a large layer's weights in float would take much memory.
    parts = [rows @ unpack(panels).flatten(1).T for panels in weight.split(_PANELS_AT_ONCE)]
    return torch.cat(parts, -1)[..., :columns] + (0 if bias is None else bias) + (0 if residual is None else residual)


@reference(LINEAR)
def grouped_linear(
    rows: Tensor, residual: Tensor | None, weight: Tensor, factors: Tensor, bias: Tensor | None, columns: int
) -> Tensor:
    groups = mixed_groups(rows * factors)
    largest = groups.abs().amax(-1, keepdim=True)
    rounded = ((groups * (127 / largest)).nan_to_num(0, 0, 0).round() * (largest / 127)).flatten(-2)
    return block_product(rounded, residual, weight, bias, columns)


@reference(EMBEDDING)
def embedding(weight: Tensor, factors: Tensor, columns: int, indices: Tensor) -> Tensor:
    wanted = torch.arange(columns).index_select(0, indices.flatten())  # which refuses an index out of range
    panels, places = (wanted // PANEL).unique(return_inverse=True)  # Only these are unpacked.
    rows = unpack(weight[panels]).flatten(1)[places * PANEL + wanted % PANEL]
    return (mixed_groups(rows).flatten(1)[:, : len(factors)] * factors).reshape(*indices.shape, len(factors))
