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


def _even_window(node: Node) -> Window | None:
    """Of an adaptive pooling whose result divides its input."""
    sizes, parts = node["self"].shape[2:], node.output.shape[2:]
    if len(sizes) != 2 or not all(isinstance(size, int) and size for size in (*sizes, *parts)):
        return None
    kernel, rest = zip(*map(divmod, sizes, parts), strict=True)
    return None if any(rest) else Window(kernel, kernel)


def _reduce(rewriter: Rewriter, kind: str, node: Node, source: Operand, **more: Any) -> Value | None:
    """The dimensions that remain, but for the first, become the channels. For an image that is NHWC."""
    shape = source.levels.shape
    reduced = sorted({dim % len(shape) for dim in node.arguments.get("dim") or range(len(shape))}) if shape else []
    outer, inner = [0] * (0 not in reduced), [dim for dim in range(1, len(shape)) if dim not in reduced]
    if not reduced or not _fits(tuple(shape[dim] for dim in reduced)):
        return None
    batch, taps, channels = (math.prod(shape[dim] for dim in dims) for dims in (outer, reduced, inner))
    image = rewriter.view(rewriter.permute(source.levels, outer + reduced + inner), (batch, 1, taps, channels))
    result, window = int8((batch, 1, 1, channels)), vars(Window((1, taps)))
    pooled = rewriter.call(f"edgeling.int8_{kind}_pool2d.default", result, image, **window, **more)
    return rewriter.view(pooled, node.output.shape)


@rule("aten.max_pool2d_with_indices.default", "aten.adaptive_max_pool2d.default", "aten.amax.default")
def pool_maximum(rewriter: Rewriter, node: Node) -> Replacement:
    source = Operand.of(node["self"])
    if source is None or any(map(rewriter.is_used, node.outputs[1:])):
        return None
    if "dim" in node.arguments:
        pooled = _reduce(rewriter, "max", node, source)
    else:
        window = (pooling_window(node) or (None,))[0] if "stride" in node.arguments else _even_window(node)
        pooled = _pool(rewriter, "max", node, source, window) if window else None
    real = pooled and rewriter.call(DEQUANTIZE, node.output.type, pooled, source.scale, source.zero_point)
    return (real, None)[: len(node.outputs)] if real else None


@fuses("aten.avg_pool2d.default")
def pool_average(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    source, found = Operand.of(node["self"]), pooling_window(node)
    if source is None or found is None or node["divisor_override"] is not None or not _fits(found[0].kernel):
        return None
    overhang = found[1] if node["count_include_pad"] else None
    return _pool(rewriter, "avg", node, source, found[0], overhang=overhang, **_averaging(source, result))


@fuses("aten._adaptive_avg_pool2d.default")
def pool_evenly(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    source, window = Operand.of(node["self"]), _even_window(node)
    if source is None or window is None or not _fits(window.kernel):
        return None
    return _pool(rewriter, "avg", node, source, window, **_averaging(source, result))


@fuses("aten.mean.dim", "aten.mean.default")
def pool_mean(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    source = Operand.of(node["self"])
    return _reduce(rewriter, "avg", node, source, **_averaging(source, result)) if source else None


RULES = (pool_maximum, pool_average, pool_evenly, pool_mean)
