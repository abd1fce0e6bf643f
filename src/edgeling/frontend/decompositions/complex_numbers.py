"""Complex arithmetic on the real and imaginary parts."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes, decomposes_complex

Parts = tuple[Any, Any]


def _parts(z: Any, dtype: torch.dtype | None = None) -> Parts:
    """Of a tensor or a Python number, cast to the precision of the complex `dtype`."""
    if not isinstance(z, Tensor):
        return (z.real, z.imag) if isinstance(z, complex) else (z, 0)
    real_dtype = (dtype or z.dtype).to_real()
    if not z.is_complex():
        return z.to(real_dtype), torch.zeros_like(z, dtype=real_dtype)
    pairs = torch.view_as_real(z).to(real_dtype)
    return pairs.select(-1, 0), pairs.select(-1, 1)


def _both(a: Any, b: Any) -> tuple[Parts, Parts]:
    dtype = torch.result_type(a, b)
    return _parts(a, dtype), _parts(b, dtype)


def _times(a: Parts, b: Parts, product: Callable[[Any, Any], Any] = lambda x, y: x * y) -> Parts:
    return product(a[0], b[0]) - product(a[1], b[1]), product(a[0], b[1]) + product(a[1], b[0])


@decomposes_complex(aten.complex.default)
def join(real: Tensor, imag: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imag), -1))


@decomposes_complex(aten.polar.default)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return join(abs * angle.cos(), abs * angle.sin())


@decomposes_complex(aten._to_copy.default)
def cast(self: Tensor, *, dtype: torch.dtype, **placement: Any) -> Tensor:
    real, imag = _parts(self, dtype if dtype.is_complex else None)
    if dtype.is_complex:
        return join(real, imag)
    return (real != 0) | (imag != 0) if dtype == torch.bool else real.to(dtype)


@decomposes_complex(aten._conj.default, aten.conj_physical.default)
def conjugate(self: Tensor) -> Tensor:
    real, imag = _parts(self)
    return join(real, -imag)


@decomposes_complex(aten.abs.default)
def magnitude(self: Tensor) -> Tensor:
    return torch.hypot(*_parts(self))


@decomposes_complex(aten.angle.default)
def angle(self: Tensor) -> Tensor:
    real, imag = _parts(self)
    return torch.atan2(imag, real)


@decomposes_complex(aten.neg.default)
def negate(self: Tensor) -> Tensor:
    return torch.view_as_complex(-torch.view_as_real(self))


@decomposes_complex(aten.exp.default)
def exp(self: Tensor) -> Tensor:
    real, imag = _parts(self)
    return polar(real.exp(), imag)


@decomposes_complex(aten.log.default)
def log(self: Tensor) -> Tensor:
    return join(magnitude(self).log(), angle(self))


@decomposes_complex(aten.add.Tensor, aten.add.Scalar)
def add(self: Tensor, other: Any, alpha: Any = 1) -> Tensor:
    a, b = _both(self, other)
    b = b if alpha == 1 else _times(b, _parts(alpha))
    return join(a[0] + b[0], a[1] + b[1])


@decomposes_complex(aten.sub.Tensor, aten.sub.Scalar)
def subtract(self: Tensor, other: Any, alpha: Any = 1) -> Tensor:
    return add(self, other, -alpha)


@decomposes_complex(aten.rsub.Tensor, aten.rsub.Scalar)
def subtract_from(self: Tensor, other: Any, alpha: Any = 1) -> Tensor:
    return add(self * -alpha, other)


@decomposes_complex(aten.mul.Tensor, aten.mul.Scalar)
def multiply(self: Tensor, other: Any) -> Tensor:
    return join(*_times(*_both(self, other)))


@decomposes_complex(aten.div.Tensor, aten.div.Scalar)
def divide(self: Tensor, other: Any) -> Tensor:
    a, (real, imag) = _both(self, other)
    if not (other.is_complex() if isinstance(other, Tensor) else isinstance(other, complex)):
        return join(a[0] / real, a[1] / real)
    # Dividing by the magnitude twice, as its square could overflow.
    size = torch.hypot(real, imag) if isinstance(other, Tensor) else abs(other)
    product = _times(a, (real / size, -imag / size))
    return join(product[0] / size, product[1] / size)


@decomposes_complex(aten.reciprocal.default)
def reciprocal(self: Tensor) -> Tensor:
    return divide(torch.ones_like(self), self)


@decomposes_complex(aten.pow.Tensor_Scalar)
def power(self: Tensor, exponent: Any) -> Any:
    if isinstance(exponent, complex):
        return NotImplemented
    return multiply(self, self) if exponent == 2 else polar(magnitude(self) ** exponent, angle(self) * exponent)


@decomposes_complex(aten.sqrt.default)
def square_root(self: Tensor) -> Tensor:
    return power(self, 0.5)


@decomposes_complex(aten.eq.Tensor, aten.eq.Scalar)
def equal(self: Tensor, other: Any) -> Tensor:
    a, b = _both(self, other)
    return (a[0] == b[0]) & (a[1] == b[1])


@decomposes_complex(aten.ne.Tensor, aten.ne.Scalar)
def unequal(self: Tensor, other: Any) -> Tensor:
    return ~equal(self, other)


@decomposes_complex(aten.where.self)
def where(condition: Tensor, self: Tensor, other: Tensor) -> Tensor:
    a, b = _both(self, other)
    return join(torch.where(condition, a[0], b[0]), torch.where(condition, a[1], b[1]))


@decomposes_complex(aten.mm.default, aten.bmm.default)
def matrix_product(self: Tensor, mat2: Tensor) -> Tensor:
    return join(*_times(*_both(self, mat2), torch.matmul))


@decomposes(aten.cat.default)
def cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    """Of real and complex tensors together."""
    dtype = functools.reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    return torch.cat([tensor.to(dtype) for tensor in tensors], dim)


def _by_parts(overload: Any) -> None:
    @decomposes_complex(overload)
    def linear(self: Tensor, *args: Any, dtype: torch.dtype | None = None) -> Any:
        if dtype is not None and not dtype.is_complex:
            return NotImplemented
        return join(*(overload(part, *args) for part in _parts(self, dtype)))


for _overload in (aten.sum.default, aten.sum.dim_IntList, aten.mean.default, aten.mean.dim, aten.cumsum.default):
    _by_parts(_overload)
