"""Pooling, reductions and resizing."""

import torch

from .call import Call, lowers
from .movement import gather
from .tensors import Tensor, apply, move, parameter, requantize, require, reshape, with_rank

_REDUCTIONS = {"mean": "ReduceMean", "sum": "ReduceSum", "amax": "ReduceMax", "amin": "ReduceMin"}


def _pair(sizes: tuple[int, ...]) -> list[int]:
    return list(sizes) * (2 // len(sizes))


def _windows(call: Call, source: Tensor) -> dict[str, list[int]]:
    """With `ceil_mode`, the last window may reach beyond the padding, which is then made longer."""
    kernel, padding = _pair(call["kernel_size"]), _pair(call["padding"])
    strides = _pair(call["stride"] or call["kernel_size"])
    axes = zip(source.shape[-2:], call.shape[-2:], kernel, strides, padding, strict=True)
    after = [max(pad, (count - 1) * stride + size - length - pad) for length, count, size, stride, pad in axes]
    return {"kernel_shape": kernel, "strides": strides, "pads": padding + after}


def _image_shape(call: Call) -> tuple[int, ...]:
    return (1,) * (4 - len(call.shape)) + call.shape


@lowers("max_pool2d_with_indices")
def max_pool(call: Call) -> Tensor:
    require(_pair(call["dilation"]) == [1, 1], "it is dilated")
    source = with_rank(requantize(call["self"], call.grid), 4)
    return reshape(move("MaxPool", _image_shape(call), source, **_windows(call, source)), call.shape)


@lowers("avg_pool2d")
def average_pool(call: Call) -> Tensor:
    source = with_rank(call["self"], 4)
    windows = _windows(call, source)
    before, after = windows["pads"][:2], windows["pads"][2:]
    counts_padding = call["count_include_pad"] and any(before)
    require(call["divisor_override"] is None, "it has a divisor of its own")
    require(not counts_padding or before == after, "its last window counts only a part of its padding")
    attributes = windows | {"count_include_pad": int(counts_padding)}
    return reshape(apply("AveragePool", _image_shape(call), source, onto=call.grid, **attributes), call.shape)


@lowers("adaptive_avg_pool2d", "_adaptive_avg_pool2d")
def adaptive_average_pool(call: Call) -> Tensor:
    source, shape = with_rank(call["self"], 4), _image_shape(call)
    if shape == source.shape:
        return call["self"]
    if shape[2:] == (1, 1):
        return reshape(apply("GlobalAveragePool", shape, source, onto=call.grid), call.shape)
    kernel, rests = zip(*map(divmod, source.shape[2:], shape[2:]), strict=True)
    require(not any(rests), "its windows differ in size")
    return reshape(apply("AveragePool", shape, source, onto=call.grid, kernel_shape=kernel, strides=kernel), call.shape)


@lowers("mean", "mean.dim", "sum.dim_IntList", "amax", "amin")
def reduction(call: Call) -> Tensor:
    source = call["self"]
    axes = sorted({dim % source.rank for dim in call.get("dim") or range(source.rank)})
    kept = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    if call.name in ("amax", "amin"):
        result = move(_REDUCTIONS[call.name], kept, source, parameter(axes))
    elif call.name == "mean" and source.rank == 4 and axes == [2, 3]:
        result = apply("GlobalAveragePool", kept, source, onto=call.grid)
    else:
        result = apply(_REDUCTIONS[call.name], kept, source, parameter(axes), onto=call.grid)
    return reshape(result, call.shape)


@lowers("upsample_nearest2d.vec")
def resize_nearest(call: Call) -> Tensor:
    source, sizes, factors = call["input"], call["output_size"], call["scale_factors"]
    picks = []
    for axis in (2, 3):  # PyTorch itself tells which rows and columns it takes.
        line = [source.shape[axis] if other == axis else 1 for other in range(4)]
        ramp = torch.arange(source.shape[axis], dtype=torch.float32).view(line)
        size = sizes and [sizes[other - 2] if other == axis else 1 for other in (2, 3)]
        factor = factors and [factors[other - 2] if other == axis else 1.0 for other in (2, 3)]
        picks.append(torch.ops.aten.upsample_nearest2d.vec(ramp, size, factor).flatten().long().tolist())
    if all(
        len(pick) % length == 0 and pick == [index * length // len(pick) for index in range(len(pick))]
        for pick, length in zip(picks, source.shape[2:], strict=True)
    ):
        how = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return move("Resize", call.shape, source, None, None, parameter(call.shape), **how)
    return gather(gather(source, 2, picks[0]), 3, picks[1])


@lowers("upsample_bilinear2d.vec")
def resize_bilinear(call: Call) -> Tensor:
    source, corners = call["input"], call["align_corners"]
    ratios = zip(source.shape[2:], call["scale_factors"] or (), call.shape[2:], strict=False)
    require(corners or all(old * factor == new for old, factor, new in ratios), "its scale does not give a whole size")
    how = {"mode": "linear", "coordinate_transformation_mode": "align_corners" if corners else "half_pixel"}
    return call.result("Resize", source, None, None, parameter(call.shape), **how)
