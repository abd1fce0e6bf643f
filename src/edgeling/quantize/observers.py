"""The modules that `prepare` puts into a graph. Each passes its input on unchanged."""

import math
import operator
from typing import Any

import torch
from torch import nn
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.observer import ObserverBase

from ..decibels import Powers
from ..ir.torch_defaults import standard_defaults
from . import ranges
from .balancing import balanced_levels
from .recipe import Activations, Weights

decomposed = torch.ops.quantized_decomposed

_MASK_FILL = -9e3  # Masks are filled with -10,000, or with anything below it down to minus infinity.
_WIDEST_RANGE = 1e18  # The square of a wider one would overflow float32.
_FINE_ENOUGH_DB = 38.0  # A token's SQNR at which a static scale does no harm.
_WORTH_DYNAMIC_DB = 3.0  # What a scale for each token must gain, to be worth its time.


class Observer(ObserverBase):
    """Puts a range estimator into the graph, and can show what rounding to its range does."""

    def __init__(self, estimator: ObserverBase) -> None:
        super().__init__(estimator.dtype)
        self.estimator = estimator
        self.qscheme, self.quant_min, self.quant_max = estimator.qscheme, estimator.quant_min, estimator.quant_max
        self.ch_axis = getattr(estimator, "ch_axis", None)
        self._qparams: tuple[torch.Tensor, torch.Tensor] | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x

    def calculate_qparams(self) -> tuple[torch.Tensor, torch.Tensor]:
        if self._qparams is None:
            with standard_defaults():
                self._qparams = self.estimator.calculate_qparams()
        return self._qparams

    def rounded(self, x: torch.Tensor) -> torch.Tensor:
        shape = [-1 if axis == self.ch_axis else 1 for axis in range(x.dim())]
        scale, zero = (parameter.reshape(shape) for parameter in self.calculate_qparams())
        return self._whole(x * (1 / scale)).clamp_(self.quant_min - zero, self.quant_max - zero).mul_(scale)

    def _whole(self, steps: torch.Tensor) -> torch.Tensor:
        return steps.round_()


class WeightObserver(Observer):
    """`prepare` shows its estimator the weight once: calibration does not change it."""

    def __init__(self, weights: Weights, axis: int, **_spec: Any) -> None:
        super().__init__(ranges.for_weights(weights, axis))
        self.balances_kernels = False

    def _whole(self, steps: torch.Tensor) -> torch.Tensor:
        return balanced_levels(steps) if self.balances_kernels else steps.round_()


class ActivationObserver(Observer):
    """Also notes whether the tensor is fit for one scale at all."""

    def __init__(self, activations: Activations, may_be_dynamic: bool, **_spec: Any) -> None:
        super().__init__(ranges.for_activations(activations))
        self.may_be_dynamic = may_be_dynamic
        self.seen = False
        self.saw_values = False  # An empty tensor has none.
        self.saw_nonzero = False
        self.saw_nan = False
        self.unbounded = False
        # A token is a row of the tensor, and its power is its mean square. These are sums over tokens.
        self._tokens = 0
        self._inverse_power = 0.0  # Of 1 / power.
        self._relative_range = 0.0  # Of range ** 2 / power.

    @standard_defaults()
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.seen = True
        values = x.detach()
        if values.numel():
            low, high = map(float, values.aminmax())
            self.saw_values = True
            self.saw_nonzero |= low != 0 or high != 0
            self.saw_nan |= math.isnan(low)
            self.unbounded |= _is_unbounded(values, low, high)
            if not self.unbounded:
                self._qparams = None
                self.estimator(values)
                if self.may_be_dynamic and values.dim():
                    self._note_tokens(values)
        return x

    def _note_tokens(self, x: torch.Tensor) -> None:
        power = x.square().mean(-1).double()
        spread = x.amax(-1).clamp(min=0) - x.amin(-1).clamp(max=0)
        live = power > 0
        self._tokens += int(live.sum())
        self._inverse_power += float((1 / power[live]).sum())
        self._relative_range += float((spread[live].double().square() / power[live]).sum())

    def prefers_dynamic(self) -> bool:
        """Whether one scale is coarse for the average token, and a scale of its own would be clearly finer."""
        if not self.may_be_dynamic or not self._tokens:
            return False
        # Rounding to a step adds noise of step ** 2 / 12. A token's own step would be its range / 255.
        step, _ = self.calculate_qparams()
        static_db = Powers(signal=self._tokens, noise=float(step) ** 2 / 12 * self._inverse_power).sqnr
        dynamic_db = Powers(signal=self._tokens, noise=self._relative_range / 255**2 / 12).sqnr
        return static_db < _FINE_ENOUGH_DB and dynamic_db - static_db > _WORTH_DYNAMIC_DB


def _is_unbounded(x: torch.Tensor, low: float, high: float) -> bool:
    """Whether the values hold an infinity, or a mask's fill value far below all the others."""
    if not math.isfinite(high - low) or high - low > _WIDEST_RANGE:
        return True
    if low >= _MASK_FILL or high >= -0.1 * low:
        return False
    # Real values that reach so low would fill the way down. A mask leaves a gap, even where two of them are added.
    in_the_gap = (x > 0.4 * low) & (x < 0.05 * low)
    return not in_the_gap.any()


class TokenObserver(ObserverBase):
    """Stands for quantization with a scale per token, chosen at run time."""

    def __init__(self, **_spec: Any) -> None:
        super().__init__(torch.int8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x

    def calculate_qparams(self) -> Any:
        raise TypeError("a dynamic scale is known only at run time")

    def rounded(self, x: torch.Tensor) -> torch.Tensor:
        form = (*decomposed.choose_qparams_per_token_asymmetric(x, torch.int8), -128, 127, torch.int8)
        return decomposed.dequantize_per_token(decomposed.quantize_per_token(x, *form), *form, torch.float32)

    def convert(self, module: GraphModule, node: Node) -> None:
        """torchao calls this in place of its own conversion, which knows dynamic scales only per tensor."""
        call = module.graph.call_function
        x = node.args[0]
        with module.graph.inserting_before(node):
            chosen = call(decomposed.choose_qparams_per_token_asymmetric.default, (x, torch.int8))
            form = (call(operator.getitem, (chosen, 0)), call(operator.getitem, (chosen, 1)), -128, 127, torch.int8)
            levels = call(decomposed.quantize_per_token.default, (x, *form))
            node.replace_all_uses_with(call(decomposed.dequantize_per_token.default, (levels, *form, torch.float32)))
        module.graph.erase_node(node)


class PartProbe(nn.Module):
    """Notes the largest magnitude in one part of a concatenation."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0.0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.numel():
            self.peak = max(self.peak, float(x.detach().abs().max()))
        return x
