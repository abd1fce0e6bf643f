"""Random tensors, from the two kernels that draw numbers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes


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
