"""Sorting and searching."""

from .dtypes import REAL
from .registry import declare
from .schema import Trait

declare(
    "aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor, Tensor)",
    "sort",
    REAL,
    Trait.OURS,
    out="values",
)
declare(
    "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor, Tensor)",
    "topk",
    REAL,
    out="values",
    unused=["sorted"],
)
declare(
    "aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor",
    "bucketize",
    REAL,
    Trait.OURS,
    out="Tensor_out",
    unused=["out_int32"],
)
declare(
    "aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool right=False,"
    " str? side=None, Tensor? sorter=None) -> Tensor",
    "searchsorted",
    REAL,
    Trait.OURS,
    out="Tensor_out",
    unused=["out_int32"],
)
