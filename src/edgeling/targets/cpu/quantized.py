"""Reading PT2E's reference form. All 8-bit activations become uint8, so that one set of kernels serves both signs.

A *level* is a stored integer, which stands for the real number scale * (level - zero_point).
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from ...ir import Node, Replacement, Rewriter, TensorType, Value, constant, rule
from ...ir.folding import along_axis
from ...ir.patterns import op, tensor
from ...ops import DType
from ...passes.nodes import DEQUANTIZE, PERMUTE, QUANTIZE, VIEW, are_floats

_PT2E = "quantized_decomposed"
_QUANTIZE_PER_TENSOR = (f"{_PT2E}.quantize_per_tensor.default", f"{_PT2E}.quantize_per_tensor.tensor")
_DEQUANTIZE_PER_TENSOR = (f"{_PT2E}.dequantize_per_tensor.default", f"{_PT2E}.dequantize_per_tensor.tensor")
_DEQUANTIZE_PER_CHANNEL = f"{_PT2E}.dequantize_per_channel.default"
_SHIFTS = {DType.uint8: 0, DType.int8: 128}  # What makes levels of each dtype unsigned.


class Bytes(NamedTuple):
    """A tensor of uint8 levels, with one scale and zero point."""

    levels: Value
    scale: float
    zero_point: int


@dataclass(frozen=True)
class Weights:
    """real = levels * scales. Float weights have no scales, and int8 ones have one for each index along `axis`."""

    levels: torch.Tensor
    scales: torch.Tensor | None = None
    axis: int = 0

    def real(self) -> torch.Tensor:
        if self.scales is None:
            return self.levels
        return self.levels.float() * along_axis(self.scales.float(), self.axis, self.levels.dim())


def _known(operand: Value | float | None) -> torch.Tensor | None:
    """A scale or a zero point, unless it is computed at run time. An absent zero point is 0."""
    return operand.data if isinstance(operand, Value) else torch.tensor(operand or 0, dtype=torch.float64)


def read_weights(value: Value) -> Weights | None:
    """A float32 constant, which may be stored as integers. Those that do not fit int8 become floats."""
    if not are_floats(value):
        return None
    if value.data is not None:
        return Weights(value.data)
    if move := value.produced_by(PERMUTE, VIEW):
        inner = read_weights(move["self"])
        return None if inner is None else _moved(inner, move)
    node = value.produced_by(*_DEQUANTIZE_PER_TENSOR, _DEQUANTIZE_PER_CHANNEL)
    return _dequantized(node) if node and value.rank > 0 else None


def _moved(weights: Weights, move: Node) -> Weights:
    if move.operator.name == PERMUTE:
        return Weights(weights.levels.permute(move["dims"]), weights.scales, move["dims"].index(weights.axis))
    shape = move.output.tensor_type.max_shape
    keeps_scaled_axis = shape[: weights.axis + 1] == weights.levels.shape[: weights.axis + 1]
    if keeps_scaled_axis:
        return Weights(weights.levels.reshape(shape), weights.scales, weights.axis)
    return Weights(weights.real().reshape(shape))


def _dequantized(node: Node) -> Weights | None:
    # The operators give these three different names.
    levels, scales, zero_points = map(_known, list(node.arguments.values())[:3])
    if levels is None or scales is None or zero_points is None:
        return None
    axis = node.arguments.get("axis", 0) % levels.dim()
    scales = scales.double().flatten().expand(levels.shape[axis])
    centered = levels.long() - along_axis(zero_points.long(), axis, levels.dim())
    if centered.min() < -128 or centered.max() > 127:
        return Weights(Weights(centered, scales, axis).real())
    return Weights(centered.to(torch.int8), scales, axis)


def _unsigned_parameters(node: Node, stored: DType) -> tuple[float, int] | None:
    """The scale of a node that quantizes or dequantizes per tensor, and its zero point for uint8 levels."""
    scale, zero_point = _known(node["scale"]), _known(node["zero_point"])
    if stored not in _SHIFTS or scale is None or zero_point is None:
        return None
    unsigned = int(zero_point.item()) + _SHIFTS[stored]
    return (scale.item(), unsigned) if 0 <= unsigned <= 255 else None


def _as_bytes(rewriter: Rewriter, stored: Value) -> Value:
    result = TensorType(DType.uint8, stored.shape)
    shift = _SHIFTS[stored.dtype]
    maker = stored.produced_by(*_QUANTIZE_PER_TENSOR)
    if maker and are_floats(maker["input"]) and (parameters := _unsigned_parameters(maker, stored.dtype)):
        low, high = maker["quant_min"] + shift, maker["quant_max"] + shift
        return rewriter.call(QUANTIZE, result, maker["input"], *parameters, low, high)
    if not shift:
        return stored
    # Flipping the sign bit adds 128.
    return rewriter.call("aten.bitwise_xor.Scalar", result, rewriter.cast(stored, DType.uint8), shift)


@rule(*_DEQUANTIZE_PER_TENSOR)
def unsigned_activations(rewriter: Rewriter, node: Node) -> Replacement:
    stored = node["input"]
    parameters = _unsigned_parameters(node, stored.dtype)
    if parameters is None or stored.data is not None or not are_floats(node.output):
        return None
    return rewriter.call(DEQUANTIZE, node.output.type, _as_bytes(rewriter, stored), *parameters)


def quantized_operand(value: Value) -> Bytes | None:
    """The bytes behind an activation or a constant that is quantized per tensor."""
    if node := value.produced_by(DEQUANTIZE):
        return Bytes(node["input"], node["scale"], node["zero_point"])
    node = value.produced_by(*_DEQUANTIZE_PER_TENSOR)
    if node is None or node["input"].data is None:
        return None
    stored = node["input"]
    parameters = _unsigned_parameters(node, stored.dtype)
    if parameters is None:
        return None
    return Bytes(constant((stored.data.int() + _SHIFTS[stored.dtype]).to(torch.uint8)), *parameters)


_REAL = tensor("real").where(are_floats)
_CHOICE = op(f"{_PT2E}.choose_qparams_per_token_asymmetric.default", _REAL)
_SCALES = _CHOICE.result(0).node_named("choice")
_ZERO_POINTS = _CHOICE.result(1).node_named("choice")
_ROW_LEVELS = op(f"{_PT2E}.quantize_per_token.default", _REAL, _SCALES, _ZERO_POINTS, quant_min=-128, quant_max=127)
_ROUNDED_ROWS = op(f"{_PT2E}.dequantize_per_token.default", _ROW_LEVELS, _SCALES, _ZERO_POINTS)


def quantized_by_row(value: Value) -> Value | None:
    """The float tensor, if this is its dynamic 8-bit quantization, row by row, turned back to float."""
    found = _ROUNDED_ROWS.match(value)
    return found.real if found else None


def quantize_rows(rewriter: Rewriter, real: Value) -> tuple[Value, Value]:
    """The levels, and the scale and zero point that each row gets at run time."""
    types = (TensorType(DType.uint8, real.shape), TensorType(DType.float32, (*real.shape[:-1], 2)))
    levels, rows = rewriter.add("edgeling.quantize_rows.default", types, {"input": real}).outputs
    return levels, rows


RULES = (unsigned_activations,)
