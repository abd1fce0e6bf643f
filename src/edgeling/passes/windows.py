"""The windows of convolutions and poolings, all as two-dimensional."""

from dataclasses import dataclass

from ..ir import Node, Size, Value
from .nodes import PAD, are_floats


@dataclass(frozen=True)
class Window:
    kernel: tuple[Size, ...] = (1, 1)
    stride: tuple[Size, ...] = (1, 1)
    padding: tuple[Size, ...] = (0, 0, 0, 0)
    """Top, left, bottom, right."""
    dilation: tuple[int, ...] = (1, 1)


def planar(items: tuple[int, ...], rank: int, filler: int) -> tuple[int, ...]:
    """A 1-D convolution is one over an image of one line."""
    items = items or (filler,)
    return (filler, items[0]) if rank == 3 else (items[0], items[-1])


def with_own_padding(source: Value, padding: tuple[int, ...], zero: int = 0) -> tuple[Value, tuple[int, ...]]:
    """The input before any padding with zeros, and the convolution's padding with that added."""
    pad = source.produced_by(PAD)
    if pad is None or pad["value"] != zero or any(not isinstance(amount, int) or amount < 0 for amount in pad["pad"]):
        return source, padding
    spatial = 2 * (source.rank - 2)
    left, right, top, bottom = (*pad["pad"][:spatial], 0, 0, 0, 0)[:4]
    if any(pad["pad"][spatial:]) or 0 in pad["self"].shape:
        return source, padding
    return pad["self"], tuple(old + new for old, new in zip(padding, (top, left, bottom, right), strict=True))


def _pair(items: tuple[int, ...]) -> tuple[int, int]:
    return items[0], items[-1]


def pooling_window(node: Node) -> tuple[Window, list[int]] | None:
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
