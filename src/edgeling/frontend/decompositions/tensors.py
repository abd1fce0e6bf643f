"""Elementwise functions, scatters, bags and random tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes


@decomposes(aten._neg_view.default)
def neg_view(self: Tensor) -> Tensor:
    return -self


@decomposes(aten.signbit.default)
def signbit(self: Tensor) -> Tensor:
    return (self < 0) | (self.reciprocal() < 0) if self.is_floating_point() else self < 0


@decomposes(aten.hypot.default)
def hypot(self: Tensor, other: Tensor) -> Tensor:
    """Scaled by the larger side, as its square could overflow."""
    dtype = torch.result_type(self, other)
    a, b = (side.to(torch.promote_types(dtype, torch.float32)).abs() for side in (self, other))
    large, small = torch.maximum(a, b), torch.minimum(a, b)
    ratio = torch.where(large == 0, large, small / large)
    return (large * (1 + ratio * ratio).sqrt()).masked_fill(a.isinf() | b.isinf(), math.inf).to(dtype)


@decomposes(aten.scatter_reduce.two)
def scatter_reduce(
    self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    if reduce not in ("sum", "mean"):
        return NotImplemented
    total = (self if include_self else self.scatter(dim, index, 0)).scatter_add(dim, index, src)
    if reduce == "sum":
        return total
    counts = torch.full_like(self, include_self, dtype=torch.int64).scatter_add(
        dim, index, torch.ones_like(index, dtype=torch.int64)
    )
    return total.div(counts.clamp(min=1), rounding_mode=None if self.is_floating_point() else "floor").to(self.dtype)


@decomposes(aten.as_strided_scatter.default)
def as_strided_scatter(
    self: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    places = torch.arange(self.numel()).as_strided(size, stride, storage_offset)
    return self.flatten().index_put((places.flatten(),), src.flatten().to(self.dtype)).reshape(self.shape)


@decomposes(aten.resize.default)
def resize(self: Tensor, size: Sequence[int], **placement: Any) -> Tensor:
    return aten.constant_pad_nd(self.flatten(), [0, math.prod(size) - self.numel()]).reshape(size)


def _bags(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Tensor:
    """Modes 0, 1 and 2 are sum, mean and max. Padding goes to a spare last bag."""
    count, width = offsets.shape[0] - include_last_offset, weight.shape[1]
    bags = torch.bucketize(torch.arange(indices.shape[0]), offsets.to(torch.int64), right=True) - 1
    bags = bags.masked_fill(indices == padding_idx, count)
    rows = weight.index_select(0, indices).to(torch.promote_types(weight.dtype, torch.float32))
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    reduce, places = ("sum", "mean", "amax")[mode], bags[:, None].expand(rows.shape)
    pooled = rows.new_zeros(count + 1, width).scatter_reduce(0, places, rows, reduce, include_self=False)
    return pooled[:count].to(weight.dtype)


def _embedding_bag(overload: Any) -> None:
    @decomposes(overload)
    def embedding_bag(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """The last three results serve only the backward pass, and are zeros."""
        _, *for_gradients = torch._meta_registrations.meta_embedding_bag(*args, **kwargs)
        return _bags(*args, **kwargs), *map(torch.zeros_like, for_gradients)


_embedding_bag(aten._embedding_bag.default)
_embedding_bag(aten._embedding_bag_forward_only.default)


@decomposes(aten.rand_like.default)
def rand_like(self: Tensor, *, dtype: torch.dtype | None = None, **placement: Any) -> Tensor:
    return torch.rand(self.shape, dtype=dtype or self.dtype)


@decomposes(aten.randn_like.default)
def randn_like(self: Tensor, *, dtype: torch.dtype | None = None, **placement: Any) -> Tensor:
    return torch.randn(self.shape, dtype=dtype or self.dtype)


@decomposes(aten.randperm.default)
def randperm(n: int, *, dtype: torch.dtype | None = None, **placement: Any) -> Tensor:
    return torch.rand(n, dtype=torch.float64).topk(n).indices.to(dtype or torch.int64)


@decomposes(aten.randint.low)
def randint(low: int, high: int, size: Sequence[int], *, dtype: torch.dtype | None = None, **placement: Any) -> Tensor:
    return ((torch.rand(size, dtype=torch.float64) * (high - low)).to(torch.int64) + low).to(dtype or torch.int64)


@decomposes(aten.randint.default)
def randint_from_zero(high: int, size: Sequence[int], **options: Any) -> Tensor:
    return randint(0, high, size, **options)
