"""Operators that read or write where another tensor says."""

from .registry import declare

declare(
    "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False,"
    " bool sparse=False) -> Tensor",
    "embedding",
    unused=["padding_idx", "scale_grad_by_freq", "sparse"],
)
declare("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", "index_select")
