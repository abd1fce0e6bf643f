"""Pooling on NHWC images."""

import math

from ...ir import Node, Replacement, Rewriter, Size, TensorType, Value, rule
from .layer import Window
from .nodes import DEQUANTIZE, TO_NCHW, TO_NHWC, are_floats, floats

MAX_POOL = "edgeling.max_pool2d.default"
AVG_POOL = "edgeling.avg_pool2d.default"
_LEAST_CHANNELS = 4  # with fewer, most of each vector is wasted


def _pair(items: tuple[int, ...]) -> tuple[int, int]:
    return items[0], items[-1]


def _window(node: Node) -> tuple[Window, list[int]] | None:
    """With `ceil_mode` the last window may hang over the padding. That overhang is added to it, and also returned."""
    source, kernel = node["self"], _pair(node["kernel_size"])
    stride, padding = _pair(node["stride"] or kernel), _pair(node["padding"])
    dilation = _pair(node.arguments.get("dilation", (1,)))
    if source.rank != 4 or not are_floats(source) or not all(isinstance(n, int) for n in (*kernel, *stride, *padding)):
        return None
    overhang = [0, 0]
    for axis in range(2 if node["ceil_mode"] else 0):
        reach = (node.output.shape[2 + axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1
        excess = reach - source.shape[2 + axis] - 2 * padding[axis]
        if not isinstance(excess, int):
            return None
        overhang[axis] = max(excess, 0)
    return Window(kernel, stride, (*padding, padding[0] + overhang[0], padding[1] + overhang[1]), dilation), overhang


def _pool(rewriter: Rewriter, operator: str, node: Node, window: Window, **more: object) -> Value:
    result = TensorType(node.output.dtype, tuple(node.output.shape[dim] for dim in TO_NHWC))
    image = rewriter.permute(node["self"], TO_NHWC)
    return rewriter.permute(rewriter.call(operator, result, image, **vars(window), **more), TO_NCHW)


@rule("aten.max_pool2d_with_indices.default")
def pool_maximum(rewriter: Rewriter, node: Node) -> Replacement:
    found = None if rewriter.is_used(node.outputs[1]) else _window(node)
    return (_pool(rewriter, MAX_POOL, node, found[0]), None) if found else None


@rule("aten.avg_pool2d.default")
def pool_average(rewriter: Rewriter, node: Node) -> Replacement:
    found = None if node["divisor_override"] is not None else _window(node)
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
