"""PyTorch's convolution and matrix products. In float they run on the tuned GEMM, whichever target wrote the file."""

from .dtypes import NUMBERS
from .registry import declare
from .schema import Trait

declare(
    "aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
    "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor",
    "convolution",
    NUMBERS,
    Trait.WIDEN,
)
declare("aten::mm(Tensor self, Tensor mat2) -> Tensor", "mm", NUMBERS, Trait.WIDEN)
declare("aten::bmm(Tensor self, Tensor mat2) -> Tensor", "bmm", NUMBERS, Trait.WIDEN)
declare(
    "aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    "addmm",
    NUMBERS,
    Trait.WIDEN,
)
# For stock files. It is not the overload that export captures, whose weight and bias may have other ranks.
declare(
    "aten::linear.out(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    "linear",
    NUMBERS,
    Trait.WIDEN,
    out=None,
)
