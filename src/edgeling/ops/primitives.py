"""Sizes, scalar arithmetic, views and writes in place: what shapes, state and control flow are made of."""

from .dtypes import ANY, REAL
from .registry import declare
from .schema import Trait


def _primitive(schema: str, kernel: str, out: str | None = None) -> None:
    declare(schema, kernel, ANY, Trait.PRIMITIVE, out=out)


for _name in ("add", "sub", "mul", "floordiv", "truediv"):
    _primitive(f"executorch_prim::{_name}.Scalar(Scalar a, Scalar b) -> Scalar", f"scalar_{_name}")
for _name in ("eq", "gt", "lt", "ge", "le"):
    _primitive(f"executorch_prim::{_name}.Scalar(Scalar a, Scalar b) -> bool", f"scalar_{_name}")
for _name in ("neg", "ceil", "round", "trunc"):
    _primitive(f"executorch_prim::{_name}.Scalar(Scalar a) -> Scalar", f"scalar_{_name}")
_primitive("executorch_prim::mod.Scalar(SymInt a, SymInt b) -> SymInt", "scalar_mod")
_primitive("executorch_prim::mod.int(int a, int b) -> int", "scalar_mod")
_primitive("executorch_prim::floordiv.int(Scalar a, Scalar b) -> int", "scalar_floordiv")
_primitive("executorch_prim::sym_max.Scalar(Scalar a, Scalar b) -> Scalar", "scalar_max")
_primitive("executorch_prim::sym_min.Scalar(Scalar a, Scalar b) -> Scalar", "scalar_min")
_primitive("executorch_prim::sym_float.Scalar(Scalar a) -> Scalar", "scalar_float")
_primitive("executorch_prim::sym_int.Scalar(Scalar a) -> Scalar", "scalar_trunc")
_primitive("executorch_prim::sym_not.Scalar(Scalar a) -> bool", "scalar_not")
_primitive("executorch_prim::sym_ite.Scalar(Scalar b, Scalar t, Scalar f) -> Scalar", "scalar_select")

_primitive("executorch_prim::et_view(Tensor self, SymInt[] size) -> Tensor", "et_view", out="default")
_primitive("executorch_prim::et_copy_index.tensor(Tensor(a!) to, Tensor src, int index) -> ()", "et_copy_index")
_primitive("aten::sym_size.int(Tensor self, int dim) -> SymInt", "sym_size")
_primitive("aten::sym_numel(Tensor self) -> SymInt", "sym_numel")
declare("aten::_local_scalar_dense(Tensor self) -> Scalar", "local_scalar", REAL, Trait.PRIMITIVE, out=None)
declare(
    "aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
    "copy_in_place",
    out=None,
    unused=["non_blocking"],
)
