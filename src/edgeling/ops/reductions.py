"""Operators that fold or scan dimensions."""

from .dtypes import FLOATS, REAL
from .registry import declare
from .schema import Trait

_DIMS = "Tensor self, int[1]? dim, bool keepdim=False"
_DIM = "Tensor self, int dim, bool keepdim=False"
_DTYPE = "*, ScalarType? dtype=None"

declare(f"aten::sum.dim_IntList({_DIMS}, {_DTYPE}) -> Tensor", "sum", REAL, out="IntList_out", unused=["dtype"])
declare(f"aten::mean.dim({_DIMS}, {_DTYPE}) -> Tensor", "mean", REAL, unused=["dtype"])
declare(f"aten::mean(Tensor self, {_DTYPE}) -> Tensor", "mean", REAL, out="dtype_out", unused=["dtype"])
declare(f"aten::prod.dim_int({_DIM}, {_DTYPE}) -> Tensor", "prod", REAL, out="int_out", unused=["dtype"])
declare(f"aten::prod(Tensor self, {_DTYPE}) -> Tensor", "prod", REAL, unused=["dtype"])

for _name in ("max", "min"):
    declare(f"aten::a{_name}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", f"a{_name}", REAL)
    declare(f"aten::arg{_name}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", f"arg{_name}", REAL)
    declare(f"aten::{_name}(Tensor self) -> Tensor", f"{_name}_of_all", REAL, out="unary_out")
    declare(f"aten::{_name}.dim({_DIM}) -> (Tensor, Tensor)", f"{_name}_along", REAL, out=f"dim_{_name}")

declare("aten::any(Tensor self) -> Tensor", "any", REAL, out="all_out")
declare(f"aten::any.dim({_DIM}) -> Tensor", "any", REAL)
declare("aten::any.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", "any", REAL, out="dims_out")

_CORRECTED = "Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False"
declare("aten::var.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor", "var", FLOATS)
declare(f"aten::var.correction({_CORRECTED}) -> Tensor", "var", FLOATS, out="correction_out")
declare(f"aten::var_mean.correction({_CORRECTED}) -> (Tensor, Tensor)", "var_mean", FLOATS, out="correction_out")

declare(f"aten::cumsum(Tensor self, int dim, {_DTYPE}) -> Tensor", "cumsum", REAL, unused=["dtype"])
declare(f"aten::cumprod(Tensor self, int dim, {_DTYPE}) -> Tensor", "cumprod", REAL, Trait.OURS, unused=["dtype"])
declare("aten::logcumsumexp(Tensor self, int dim) -> Tensor", "logcumsumexp", FLOATS, Trait.OURS)
for _name in ("cummax", "cummin"):
    declare(f"aten::{_name}(Tensor self, int dim) -> (Tensor, Tensor)", _name, REAL, Trait.OURS)

declare(
    "aten::_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor",
    "cdist",
    FLOATS,
    unused=["compute_mode"],
)
declare("aten::_pdist_forward(Tensor self, float p=2) -> Tensor", "pdist", FLOATS)
