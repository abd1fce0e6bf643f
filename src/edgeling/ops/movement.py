"""Operators that copy, cast, cut, join and pad."""

from .dtypes import ANY, COMPLEX, DType
from .registry import declare
from .schema import Trait

declare(
    "aten::_to_copy(Tensor self, *, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
    "to_copy",
    ANY,
    Trait.POINTWISE,
    unused=["non_blocking"],
)
declare("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor", "clone", ANY, Trait.POINTWISE)
for _name in ("alias_copy", "detach_copy", "lift_fresh_copy"):
    declare(f"aten::{_name}(Tensor self) -> Tensor", "clone")
# The result's own dim_order says what the argument does.
for _name, _kernel in (("_to_dim_order_copy", "to_copy"), ("_clone_dim_order", "clone")):
    declare(
        f"dim_order_ops::{_name}(Tensor self, *, bool non_blocking=False, int[]? dim_order=None) -> Tensor",
        _kernel,
        unused=["non_blocking", "dim_order"],
    )
declare("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor", "copy", unused=["non_blocking"])
declare("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor", "copy", out="Tensor_out")

declare("aten::view_copy(Tensor self, SymInt[] size) -> Tensor", "view_copy")
declare("aten::squeeze_copy.dim(Tensor self, int dim) -> Tensor", "squeeze_copy", out="dim_out")
declare("aten::squeeze_copy.dims(Tensor self, int[] dim) -> Tensor", "squeeze_copy", out="dims_out")
declare("aten::unsqueeze_copy(Tensor self, int dim) -> Tensor", "unsqueeze_copy")
declare("aten::view_as_real_copy(Tensor self) -> Tensor", "view_as_real_copy", COMPLEX)
declare(
    "aten::view_as_complex_copy(Tensor self) -> Tensor",
    "view_as_complex_copy",
    frozenset({DType.float32, DType.float64}),
    Trait.OURS,
)

declare("aten::permute_copy(Tensor self, int[] dims) -> Tensor", "permute_copy")
declare("aten::transpose_copy.int(Tensor self, int dim0, int dim1) -> Tensor", "transpose_copy", out="int_out")
declare("aten::t_copy(Tensor self) -> Tensor", "t_copy")
declare(
    "aten::expand_copy(Tensor self, SymInt[] size, *, bool implicit=False) -> Tensor",
    "expand_copy",
    unused=["implicit"],
)
declare("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor", "repeat")
_SLICE = "int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1"
declare(f"aten::slice_copy.Tensor(Tensor self, {_SLICE}) -> Tensor", "slice_copy", out="Tensor_out")
declare(f"aten::slice_scatter(Tensor self, Tensor src, {_SLICE}) -> Tensor", "slice_scatter", overwrites=["self"])
declare("aten::narrow_copy(Tensor self, int dim, SymInt start, SymInt length) -> Tensor", "narrow_copy")
declare("aten::select_copy.int(Tensor self, int dim, SymInt index) -> Tensor", "select_copy", out="int_out")
declare(
    "aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
    "select_scatter",
    overwrites=["self"],
)
declare("aten::diagonal_copy(Tensor self, int offset=0, int dim1=0, int dim2=1) -> Tensor", "diagonal_copy")
declare("aten::unfold_copy(Tensor self, int dimension, int size, int step) -> Tensor", "unfold_copy")
declare(
    "aten::as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor",
    "as_strided_copy",
)
declare("aten::flip(Tensor self, int[] dims) -> Tensor", "flip")
declare("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", "pixel_shuffle")
declare("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", "pixel_unshuffle")

declare("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", "cat")
declare("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", "stack")
declare(
    "aten::split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]", "split_copy", out="Tensor_out"
)
declare(
    "aten::split_with_sizes_copy(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]", "split_with_sizes_copy"
)
declare("aten::unbind_copy.int(Tensor self, int dim=0) -> Tensor[]", "unbind_copy", out="int_out")

declare("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor", "constant_pad_nd")
for _name in ("reflection_pad", "replication_pad"):
    for _dims in (1, 2, 3):
        declare(f"aten::{_name}{_dims}d(Tensor self, SymInt[{2 * _dims}] padding) -> Tensor", _name)
declare("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", "roll")
declare("aten::tril(Tensor self, SymInt diagonal=0) -> Tensor", "tril", overwrites=["self"])
