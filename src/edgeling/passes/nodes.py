"""Questions that the rules ask about nodes, and the small patterns and builders that they share."""

import math
from collections.abc import Sequence
from typing import Any

from ..ir import Builder, Node, Rewriter, Size, TensorType, Value
from ..ir.patterns import Pattern, number, op, tensor
from ..ops import DType

PERMUTE = "aten.permute_copy.default"
VIEW = "aten.view_copy.default"
SLICE = "aten.slice_copy.Tensor"
PAD = "aten.constant_pad_nd.default"
CAT = "aten.cat.default"
EXPAND = "aten.expand_copy.default"
BATCH_NORM = "aten._native_batch_norm_legit_no_training.default"
ADD = ("aten.add.Tensor", "aten.add.Scalar")
MUL = ("aten.mul.Tensor", "aten.mul.Scalar")
CLAMPS = ("aten.relu.default", "aten.hardtanh.default", "aten.clamp.default")
QUANTIZE = "edgeling.quantize.default"
DEQUANTIZE = "edgeling.dequantize.default"

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)

FLOAT32_EPSILON = 2.0**-23
"""What a float32 RMS norm adds when it is given no epsilon."""

_SCALING = tensor("source") * number("factor") | tensor("source") / number("divisor")


def floats(shape: Sequence[Size]) -> TensorType:
    return TensorType(DType.float32, tuple(shape))


def are_floats(*values: Value | None) -> bool:
    """Whether each is absent, or float32 and not empty."""
    return all(value is None or (value.dtype == DType.float32 and 0 not in value.shape) for value in values)


def scaling(node: Node | None) -> tuple[Value, float] | None:
    """The tensor and the factor, if the node only multiplies or divides by a number that is not zero."""
    if node is None:
        return None
    for found in _SCALING.matches(node.output):
        if found.source.type != node.output.type:
            continue
        if found.factor:
            return found.source, found.factor
        if found.divisor:
            return found.source, 1 / found.divisor
    return None


def clamp_bounds(node: Node) -> tuple[float, float] | None:
    """The least and the greatest result of one of CLAMPS, if they are known at export."""
    if node.operator.name == "aten.relu.default":
        return 0.0, math.inf
    _source, low, high = node.arguments.values()
    low = -math.inf if low is None else low
    high = math.inf if high is None else high
    known = isinstance(low, int | float) and isinstance(high, int | float) and low <= high
    return (float(low), float(high)) if known else None


def acts_on_last_dim(node: Node) -> bool:
    return node["dim"] in (-1, node.output.rank - 1)


def start_of(cut: Node) -> Size:
    """Of a slice. It may count from the end."""
    return 0 if cut["start"] is None else cut["start"]


def uses_only_first_result(rewriter: Rewriter, node: Node) -> bool:
    return not any(map(rewriter.is_used, node.outputs[1:]))


def before_view(value: Value) -> Value:
    """What the value is a view of, or else the value itself."""
    view = value.produced_by(VIEW)
    return view["self"] if view else value


def first_input(node: Node) -> Value:
    return next(iter(node.arguments.values()))


def rebuild(rewriter: Rewriter, node: Node, result: TensorType | None = None, /, **changes: Any) -> Value:
    """A copy of a node of one result, with other arguments."""
    return rewriter.call(node.operator, result or node.output.type, **node.arguments | changes)


def redo(rewriter: Rewriter, node: Node, source: Value, **changes: Any) -> Value:
    """What a node that only moves elements makes of another tensor, which may have another dtype."""
    changes[next(iter(node.arguments))] = source
    return rebuild(rewriter, node, TensorType(source.dtype, node.output.shape), **changes)


def redo_all(rewriter: Rewriter, moves: Sequence[Node], source: Value) -> Value:
    """The same for each of these nodes in turn."""
    for move in moves:
        source = redo(rewriter, move, source)
    return source


def viewed(pattern: Pattern) -> Pattern:
    """The pattern, perhaps reshaped, where nothing else uses it."""
    return pattern.through(VIEW).used_once()


def moved(pattern: Pattern) -> Pattern:
    """The pattern, perhaps reshaped, permuted or sliced, where nothing else uses it. Those nodes are `moves`."""
    return pattern.through(VIEW, PERMUTE, SLICE, steps="moves").used_once()


def clamped(pattern: Pattern) -> Pattern:
    """One of CLAMPS with known bounds, applied to the pattern. That node is `clamp`."""
    return op(CLAMPS, pattern, ...).where_node(clamp_bounds).node_named("clamp")


def slice_of(builder: Builder, value: Value, dim: int, start: Size, length: Size) -> Value:
    if start == 0 and length == value.shape[dim]:
        return value
    shape = (*value.shape[:dim], length, *value.shape[dim + 1 :])
    return builder.call(SLICE, TensorType(value.dtype, shape), value, dim, start, start + length)
