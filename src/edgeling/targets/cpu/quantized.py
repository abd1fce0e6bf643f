"""Reading PT2E's reference form. All 8-bit activations become uint8, so that one set of kernels serves both signs."""

from dataclasses import dataclass

import torch

from ...ir import Node, Replacement, Rewriter, TensorType, Value, constant, rule
from ...ops import DType
from ...passes.nodes import DEQUANTIZE, PERMUTE, QUANTIZE, VIEW, are_floats, first_input

_PREFIX = "quantized_decomposed."
_PER_TENSOR = (f"{_PREFIX}dequantize_per_tensor.default", f"{_PREFIX}dequantize_per_tensor.tensor")
_PER_CHANNEL = f"{_PREFIX}dequantize_per_channel.default"
_SHIFTS = {DType.uint8: 0, DType.int8: 128}


@dataclass(frozen=True)
class Weights:
    """real = levels * scales. Float weights have no scales, and int8 ones have one for each index along `axis`."""

    levels: torch.Tensor
    scales: torch.Tensor | None = None
    axis: int = 0

    def real(self) -> torch.Tensor:
        if self.scales is None:
            return self.levels
        return self.levels.float() * self.scales.float().reshape(-1, *[1] * (self.levels.dim() - self.axis - 1))


def _known(operand: Value | float | None) -> torch.Tensor | None:
    return operand.data if isinstance(operand, Value) else torch.tensor(operand or 0, dtype=torch.float64)


def read_weights(value: Value) -> Weights | None:
    """A float32 constant, which may be stored as integers. Those that do not fit int8 become floats."""
    if not are_floats(value):
        return None
    if value.data is not None:
        return Weights(value.data)
    if (move := value.produced_by(PERMUTE, VIEW)) and (inner := read_weights(move["self"])):
        if move.operator.name == PERMUTE:
            return Weights(inner.levels.permute(move["dims"]), inner.scales, move["dims"].index(inner.axis))
        whole = inner if inner.axis == 0 and value.shape[0] == len(inner.levels) else Weights(inner.real())
        return Weights(whole.levels.reshape(value.tensor_type.max_shape), whole.scales)
    node = value.produced_by(*_PER_TENSOR, _PER_CHANNEL)
    if node is None or value.rank == 0:
        return None
    levels, scales, zero_points = map(_known, list(node.arguments.values())[:3])
    if levels is None or scales is None or zero_points is None:
        return None
    axis = node.arguments.get("axis", 0) % value.rank
    scales = scales.double().flatten().expand(levels.shape[axis])
    centered = levels.long() - zero_points.long().reshape(-1, *[1] * (value.rank - axis - 1))
    if centered.min() < -128 or centered.max() > 127:
        return Weights(Weights(centered, scales, axis).real())
    return Weights(centered.to(torch.int8), scales, axis)


def _parameters(node: Node) -> tuple[float, int] | None:
    scale, zero_point = _known(node["scale"]), _known(node["zero_point"])
    return None if scale is None or zero_point is None else (scale.item(), int(zero_point.item()))


def _as_bytes(rewriter: Rewriter, stored: Value) -> Value:
    result, shift = TensorType(DType.uint8, stored.shape), _SHIFTS[stored.dtype]
    maker = stored.produced_by(*(name.replace("dequantize", "quantize") for name in _PER_TENSOR))
    if maker and are_floats(maker["input"]) and (known := _parameters(maker)) and 0 <= known[1] + shift <= 255:
        levels = (known[1], maker["quant_min"], maker["quant_max"])
        return rewriter.call(QUANTIZE, result, maker["input"], known[0], *(level + shift for level in levels))
    if not shift:
        return stored
    return rewriter.call("aten.bitwise_xor.Scalar", result, rewriter.cast(stored, DType.uint8), shift)


@rule(*_PER_TENSOR)
def unsigned_activations(rewriter: Rewriter, node: Node) -> Replacement:
    stored, known = node["input"], _parameters(node)
    if stored.dtype not in _SHIFTS or stored.data is not None or known is None or not are_floats(node.output):
        return None
    zero_point = known[1] + _SHIFTS[stored.dtype]
    if not 0 <= zero_point <= 255:
        return None
    return rewriter.call(DEQUANTIZE, node.output.type, _as_bytes(rewriter, stored), known[0], zero_point)


def quantized_operand(value: Value) -> tuple[Value, float, int] | None:
    """The bytes, scale and zero point of an activation or a constant that is quantized per tensor."""
    if node := value.produced_by(DEQUANTIZE):
        return node["input"], node["scale"], node["zero_point"]
    node = value.produced_by(*_PER_TENSOR)
    if node is None or node["input"].data is None or node["input"].dtype not in _SHIFTS:
        return None
    shift, known = _SHIFTS[node["input"].dtype], _parameters(node)
    if known is None or not 0 <= known[1] + shift <= 255:
        return None
    return constant((node["input"].data.int() + shift).to(torch.uint8)), known[0], known[1] + shift


def quantized_by_row(value: Value) -> Value | None:
    """The float tensor, if this is its dynamic 8-bit quantization, row by row, turned back to float."""
    back = value.produced_by(f"{_PREFIX}dequantize_per_token.default")
    forth = back and back["input"].produced_by(f"{_PREFIX}quantize_per_token.default")
    choice = forth and forth["scales"].produced_by(f"{_PREFIX}choose_qparams_per_token_asymmetric.default")
    if not (back and forth and choice) or (forth["quant_min"], forth["quant_max"]) != (-128, 127):
        return None
    agree = all((node["scales"], node["zero_points"]) == choice.outputs for node in (back, forth))
    source = first_input(choice)
    return source if agree and forth["input"] is source and are_floats(source) else None


RULES = (unsigned_activations,)
