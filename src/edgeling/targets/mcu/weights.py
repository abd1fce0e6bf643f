"""A layer's constants, as its kernel takes them."""

from dataclasses import dataclass
from typing import Any

import torch

from ...ir import constant
from .levels import Operand, Result, Stored, factor_word

_MOST_SUM = 2**31 - 1
_MOST_BIAS = 2**29


@dataclass(frozen=True)
class Weights:
    steps: torch.Tensor
    """Columns first, with the zero point taken off."""
    zero_point: int
    bias: torch.Tensor
    units: torch.Tensor
    """For each column, the real value of a sum of 1."""

    def arguments(self, source: Operand, result: Result | None, *, folded: bool) -> dict[str, Any]:
        """With `folded`, the kernel multiplies the input's levels as they are, and the bias makes up for it."""
        bias = self.bias - folded * source.zero_point * self.steps.flatten(1).sum(1)
        words = [factor_word(unit / result.scale) for unit in self.units.tolist()] if result else []
        factors = torch.tensor(words[:1] if len(set(words)) == 1 else words, dtype=torch.int32)
        return {
            "weight": constant((self.steps + self.zero_point).to(torch.int8)),
            "bias": constant(bias.long().to(torch.int32)),
            "factors": constant(factors) if result else None,
            "zero_point": source.zero_point,
            "weight_zero_point": self.zero_point,
            **(result or Result(1.0, 0, -128, 127)).arguments,
        }


def fit_weights(stored: Stored, bias: torch.Tensor | None, source: Operand) -> Weights | None:
    """None unless each column has one scale, one zero point brings all into int8, and no sum can overflow."""
    scales, steps = stored.scales.flatten(1), stored.steps
    if not bool((scales == scales[:, :1]).all() and (scales > 0).all()):
        return None
    units = scales[:, 0] * source.scale
    bias = torch.zeros_like(units) if bias is None else bias.flatten().expand_as(units)
    if not bool(bias.isfinite().all()):
        return None
    # A column whose weights are nearly zero has so fine a unit that its bias would not fit. It gets a coarser one.
    coarser = (bias.abs() / units / _MOST_BIAS).clamp(min=1).log2().ceil().exp2()
    steps, units = (steps / coarser.reshape(-1, *[1] * (steps.dim() - 1))).round(), units * coarser
    least, most, whole = int(steps.min()), int(steps.max()), (bias / units).round()
    zero_point = min(max(0, -128 - least), 127 - most)
    reach = max(127 - source.zero_point, source.zero_point + 128) * steps.abs().flatten(1).sum(1) + whole.abs()
    if most - least > 255 or not -128 <= zero_point <= 127 or reach.max() > _MOST_SUM:
        return None
    return Weights(steps, zero_point, whole, units)
