"""Operators that make a tensor from numbers. The result's own dtype says what to make."""

from .dtypes import FLOATS, NUMBERS
from .registry import declare

declare("aten::full(SymInt[] size, Scalar fill_value) -> Tensor", "full")
declare("aten::zeros(SymInt[] size) -> Tensor", "zeros")
declare("aten::ones(SymInt[] size) -> Tensor", "ones")
declare("aten::scalar_tensor(Scalar s) -> Tensor", "scalar_tensor")
declare("aten::full_like(Tensor self, Scalar fill_value, *, MemoryFormat? memory_format=None) -> Tensor", "full_like")
declare("aten::fill.Scalar(Tensor self, Scalar value) -> Tensor", "full_like", out="Scalar_out")
declare("aten::arange(Scalar end) -> Tensor", "arange", NUMBERS)
declare(
    "aten::arange.start_step(Scalar start, Scalar end, Scalar step=1) -> Tensor", "arange", NUMBERS, out="start_out"
)

# Zeros, so that a result never depends on what the arena held before.
declare("aten::empty.memory_format(SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor", "zeros")
declare(
    "dim_order_ops::_empty_dim_order(int[] size, *, int[]? dim_order=None) -> Tensor", "zeros", unused=["dim_order"]
)

for _name in ("rand", "randn"):
    declare(f"aten::{_name}(SymInt[] size) -> Tensor", _name, FLOATS)
declare("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)", "native_dropout", FLOATS)
