"""Operators that read or write where another tensor says."""

from .dtypes import ANY, REAL, DType
from .registry import declare
from .schema import Trait

declare(
    "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False,"
    " bool sparse=False) -> Tensor",
    "embedding",
    unused=["padding_idx", "scale_grad_by_freq", "sparse"],
)
declare("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", "index_select")
declare("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", "index", out="Tensor_out")
_PUT = "Tensor?[] indices, Tensor values, bool accumulate=False"
declare(f"aten::index_put(Tensor self, {_PUT}) -> Tensor", "index_put", overwrites=["self"])
declare(f"aten::index_put_(Tensor(a!) self, {_PUT}) -> Tensor(a!)", "index_put", out=None)

_ALONG = "Tensor self, int dim, Tensor index"
declare(f"aten::gather({_ALONG}, *, bool sparse_grad=False) -> Tensor", "gather", unused=["sparse_grad"])
declare(f"aten::scatter.src({_ALONG}, Tensor src) -> Tensor", "scatter", out="src_out", overwrites=["self"])
declare(f"aten::scatter.value({_ALONG}, Scalar value) -> Tensor", "scatter", out="value_out", overwrites=["self"])
declare(f"aten::scatter_add({_ALONG}, Tensor src) -> Tensor", "scatter_add", REAL, overwrites=["self"])
declare(
    f"aten::scatter_reduce.two({_ALONG}, Tensor src, str reduce, *, bool include_self=True) -> Tensor",
    "scatter_reduce",
    REAL,
    Trait.OURS,
    out="two_out",
)

declare("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", "masked_scatter")
declare("aten::masked_select(Tensor self, Tensor mask) -> Tensor", "masked_select", ANY, Trait.DATA_SIZED)
declare("aten::nonzero(Tensor self) -> Tensor", "nonzero", REAL, Trait.DATA_SIZED)
declare(
    "aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
    "repeat_interleave",
    frozenset({DType.int32, DType.int64}),
    Trait.DATA_SIZED,
    out="Tensor_out",
)
