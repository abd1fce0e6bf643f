"""Questions that the rules ask about nodes, and the small builders that they share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..ir import Node, Rewriter, Size, TensorType, Value
from ..ops import DType

PERMUTE = "aten.permute_copy.default"
VIEW = "aten.view_copy.default"
SLICE = "aten.slice_copy.Tensor"
PAD = "aten.constant_pad_nd.default"
ADD = ("aten.add.Tensor", "aten.add.Scalar")
MUL = ("aten.mul.Tensor", "aten.mul.Scalar")
DIV = ("aten.div.Tensor", "aten.div.Scalar")
CLAMPS = ("aten.relu.default", "aten.hardtanh.default", "aten.clamp.default")
QUANTIZE = "edgeling.quantize.default"
DEQUANTIZE = "edgeling.dequantize.default"

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def floats(shape: Sequence[Size]) -> TensorType:
    return TensorType(DType.float32, tuple(shape))


def are_floats(*values: Value | None) -> bool:
    """Whether each is absent, or float32 and not empty."""
    return all(value is None or (value.dtype == DType.float32 and 0 not in value.shape) for value in values)


def number(operand: Any) -> float | None:
    """A finite Python number or a constant of one element."""
    if isinstance(operand, Value):
        operand = operand.data.item() if operand.data is not None and operand.data.numel() == 1 else None
    return float(operand) if isinstance(operand, int | float) and math.isfinite(operand) else None


def scaling(node: Node | None) -> tuple[Value, float] | None:
    """The tensor and the factor, if the node only multiplies or divides by a number."""
    if node is None or node.operator.name not in MUL + DIV:
        return None
    orders = [(node["self"], node["other"])]
    if node.operator.name in MUL:
        orders.append((node["other"], node["self"]))
    for tensor, other in orders:
        if (factor := number(other)) and isinstance(tensor, Value) and tensor.type == node.output.type:
            return tensor, factor if node.operator.name in MUL else 1 / factor
    return None


def clamp_bounds(node: Node) -> tuple[float, float] | None:
    """Of one of CLAMPS."""
    low, high = list(node.arguments.values())[1:] or (0.0, None)
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    known = isinstance(low, int | float) and isinstance(high, int | float) and low <= high
    return (float(low), float(high)) if known else None


def first_input(node: Node) -> Value:
    return next(iter(node.arguments.values()))


def rebuild(rewriter: Rewriter, node: Node, result: TensorType | None = None, /, **changes: Any) -> Value:
    """A copy of a node of one result, with other arguments."""
    return rewriter.call(node.operator, result or node.output.type, **node.arguments | changes)


def redo(rewriter: Rewriter, node: Node, source: Value, **changes: Any) -> Value:
    """What a node that only moves elements makes of another tensor, which may have another dtype."""
    changes[next(iter(node.arguments))] = source
    return rebuild(rewriter, node, TensorType(source.dtype, node.output.shape), **changes)


def producer_behind(
    rewriter: Rewriter, value: Any, through: Sequence[str] = (VIEW, PERMUTE, SLICE)
) -> tuple[Node | None, Callable[[Value], Value]]:
    """The node whose result becomes this value and nothing else, and a function that moves another result likewise."""
    moves: list[Node] = []

    def move(result: Value) -> Value:
        for step in reversed(moves):
            result = redo(rewriter, step, result)
        return result

    while isinstance(value, Value) and value.producer and rewriter.has_one_use(value):
        if value.producer.operator.name not in through:
            return value.producer, move
        moves.append(value.producer)
        value = first_input(value.producer)
    return None, move


def slice_of(rewriter: Rewriter, value: Value, dim: int, start: Size, length: Size) -> Value:
    if start == 0 and length == value.shape[dim]:
        return value
    shape = (*value.shape[:dim], length, *value.shape[dim + 1 :])
    return rewriter.call(SLICE, TensorType(value.dtype, shape), value, dim, start, start + length)
