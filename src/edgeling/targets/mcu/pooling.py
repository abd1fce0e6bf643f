"""Pooling and means on int8."""

import math
from typing import Any

from ...ir import Node, Replacement, Rewriter, Size, Value, rule, upper_bound
from ...passes.nodes import TO_NCHW, TO_NHWC
from ...passes.windows import Window, pooling_window
from .levels import DEQUANTIZE, Operand, Result, factor_word, fuses, int8

_MOST_TAPS = 1 << 22


def _pool(rewriter: Rewriter, kind: str, node: Node, source: Operand, window: Window, **more: Any) -> Value:
    image, shape = rewriter.permute(source.levels, TO_NHWC), [node.output.shape[dim] for dim in TO_NHWC]
    pooled = rewriter.call(f"edgeling.int8_{kind}_pool2d.default", int8(shape), image, **vars(window), **more)
    return rewriter.permute(pooled, TO_NCHW)


def _averaging(source: Operand, result: Result) -> dict[str, int]:
    return {"zero_point": source.zero_point, "factor": factor_word(source.scale / result.scale), **result.arguments}


def _fits(kernel: tuple[Size, ...]) -> bool:
    return math.prod(map(upper_bound, kernel)) <= _MOST_TAPS


@rule("aten.max_pool2d_with_indices.default")
def pool_maximum(rewriter: Rewriter, node: Node) -> Replacement:
    source = Operand.of(node["self"])
    if source is None or rewriter.is_used(node.outputs[1]) or (found := pooling_window(node)) is None:
        return None
    pooled = _pool(rewriter, "max", node, source, found[0])
    return rewriter.call(DEQUANTIZE, node.output.type, pooled, source.scale, source.zero_point), None


@fuses("aten.avg_pool2d.default")
def pool_average(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    source, found = Operand.of(node["self"]), pooling_window(node)
    if source is None or found is None or node["divisor_override"] is not None or not _fits(found[0].kernel):
        return None
    overhang = found[1] if node["count_include_pad"] else None
    return _pool(rewriter, "avg", node, source, found[0], overhang=overhang, **_averaging(source, result))


@fuses("aten._adaptive_avg_pool2d.default")
def pool_evenly(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    source, sizes = Operand.of(node["self"]), node["self"].shape[2:]
    if source is None or len(sizes) != 2 or not all(isinstance(size, int) for size in (*sizes, *node.output.shape[2:])):
        return None
    kernel, rest = zip(*map(divmod, sizes, node.output.shape[2:]), strict=True)
    if any(rest) or not _fits(kernel):
        return None
    return _pool(rewriter, "avg", node, source, Window(kernel, kernel), **_averaging(source, result))


@fuses("aten.mean.dim")
def pool_mean(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    """The dimensions that remain, but for the first, become the channels. For an image that is NHWC."""
    source = Operand.of(node["self"])
    if source is None or source.levels.rank == 0:
        return None
    shape = source.levels.shape
    reduced = sorted({dim % len(shape) for dim in node["dim"] or range(len(shape))})
    outer, inner = [0] * (0 not in reduced), [dim for dim in range(1, len(shape)) if dim not in reduced]
    batch, taps, channels = (math.prod(shape[dim] for dim in dims) for dims in (outer, reduced, inner))
    if not _fits((taps,)):
        return None
    image = rewriter.view(rewriter.permute(source.levels, outer + reduced + inner), (batch, 1, taps, channels))
    arguments = vars(Window((1, taps))) | _averaging(source, result)
    pooled = rewriter.call("edgeling.int8_avg_pool2d.default", int8((batch, 1, 1, channels)), image, **arguments)
    return rewriter.view(pooled, node.output.shape)


RULES = (pool_maximum, pool_average, pool_evenly, pool_mean)
