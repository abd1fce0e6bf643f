"""Pooling on NHWC images."""

import math

from ...ir import Node, Replacement, Rewriter, Size, TensorType, Value, rule
from ...passes.nodes import DEQUANTIZE, TO_NCHW, TO_NHWC, are_floats, floats
from ...passes.windows import Window, pooling_window

MAX_POOL = "edgeling.max_pool2d.default"
AVG_POOL = "edgeling.avg_pool2d.default"
_LEAST_CHANNELS = 4  # with fewer, most of each vector is wasted


def _pool(rewriter: Rewriter, operator: str, node: Node, window: Window, **more: object) -> Value:
    result = TensorType(node.output.dtype, tuple(node.output.shape[dim] for dim in TO_NHWC))
    image = rewriter.permute(node["self"], TO_NHWC)
    return rewriter.permute(rewriter.call(operator, result, image, **vars(window), **more), TO_NCHW)


@rule("aten.max_pool2d_with_indices.default")
def pool_maximum(rewriter: Rewriter, node: Node) -> Replacement:
    found = None if rewriter.is_used(node.outputs[1]) else pooling_window(node)
    return (_pool(rewriter, MAX_POOL, node, found[0]), None) if found else None


@rule("aten.avg_pool2d.default")
def pool_average(rewriter: Rewriter, node: Node) -> Replacement:
    found = None if node["divisor_override"] is not None else pooling_window(node)
    if found is None:
        return None
    return _pool(rewriter, AVG_POOL, node, found[0], overhang=found[1] if node["count_include_pad"] else None)


@rule("aten._adaptive_avg_pool2d.default")
def pool_evenly(rewriter: Rewriter, node: Node) -> Replacement:
    source = node["self"]
    pairs = list(zip(source.shape[2:], node.output.shape[2:], strict=True))
    if source.rank != 4 or not are_floats(source, node.output) or any(size % parts != 0 for size, parts in pairs):
        return None
    kernel = tuple(size // parts for size, parts in pairs)
    return _pool(rewriter, AVG_POOL, node, Window(kernel, kernel))


@rule("aten.mean.dim")
def pool_mean(rewriter: Rewriter, node: Node) -> Replacement:
    """A mean over neighbouring dimensions, with channels inside them."""
    source = node["self"]
    if not node["dim"] or source.rank < 2 or not are_floats(source, node.output):
        return None
    dims = sorted(dim % source.rank for dim in node["dim"])
    channels: Size = math.prod(source.shape[dims[-1] + 1 :])
    least = 1 if source.produced_by(DEQUANTIZE) else _LEAST_CHANNELS
    if dims[-1] - dims[0] >= len(dims) or not isinstance(channels, int) or channels < least:
        return None
    batch, kernel = (
        math.prod(source.shape[: dims[0]]),
        (math.prod(source.shape[dims[0] : dims[-1]]), source.shape[dims[-1]]),
    )
    image = rewriter.view(source, (batch, *kernel, channels))
    pooled = rewriter.call(AVG_POOL, floats((batch, 1, 1, channels)), image, **vars(Window(kernel)))
    return rewriter.view(pooled, node.output.shape)


RULES = (pool_maximum, pool_average, pool_evenly)
