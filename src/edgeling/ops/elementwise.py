"""Operators that compute each element from the broadcast elements at its position."""

from .dtypes import BOOL, FLOATS, INTEGERS, NUMBERS, REAL, DType
from .registry import declare
from .schema import Trait


def _pointwise(
    signature: str, kernel: str, dtypes: frozenset[DType] = REAL, traits: Trait = Trait.NONE, out: str = "out"
) -> None:
    overwrites = [name for name in ("self", "other") if f"Tensor {name}" in signature]
    declare(f"aten::{signature} -> Tensor", kernel, dtypes, Trait.POINTWISE | traits, out=out, overwrites=overwrites)


def _with_tensor_or_scalar(name: str, dtypes: frozenset[DType] = REAL, scalar: str = "Scalar") -> None:
    _pointwise(f"{name}.Tensor(Tensor self, Tensor other)", name, dtypes, out="Tensor_out")
    _pointwise(f"{name}.{scalar}(Tensor self, Scalar other)", name, dtypes, out=f"{scalar}_out")


for _name in (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan", "tanh"),
    *("erf", "exp", "expm1", "log", "log10", "log1p", "log2", "reciprocal", "rsqrt", "sigmoid", "sign", "sqrt"),
):
    _pointwise(f"{_name}(Tensor self)", _name)
for _name in ("abs", "ceil", "floor", "neg", "relu", "round", "trunc"):
    _pointwise(f"{_name}(Tensor self)", _name, NUMBERS)
for _name in ("erfc", "exp2"):
    _pointwise(f"{_name}(Tensor self)", _name, REAL, Trait.OURS)
_pointwise("isinf(Tensor self)", "is_inf")
_pointwise("isnan(Tensor self)", "is_nan")
_pointwise("signbit(Tensor self)", "sign_bit", REAL, Trait.OURS)
_pointwise("logit(Tensor self, float? eps=None)", "logit")

for _name in ("hardsigmoid", "hardswish", "silu"):
    _pointwise(f"{_name}(Tensor self)", _name, FLOATS, Trait.OURS)
_pointwise("elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)", "elu", FLOATS)
_pointwise("gelu(Tensor self, *, str approximate='none')", "gelu", FLOATS)
_pointwise("hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)", "hardtanh", NUMBERS)
_pointwise("leaky_relu(Tensor self, Scalar negative_slope=0.01)", "leaky_relu", FLOATS)

for _name in ("add", "sub"):
    _pointwise(f"{_name}.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", _name)
for _name in ("add", "sub", "rsub"):
    _pointwise(f"{_name}.Scalar(Tensor self, Scalar other, Scalar alpha=1)", _name, out="Scalar_out")
for _name in ("mul", "div"):
    _pointwise(f"{_name}.Tensor(Tensor self, Tensor other)", _name)
    _pointwise(f"{_name}.Scalar(Tensor self, Scalar other)", _name, out="Scalar_out")
_pointwise("div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode)", "div", out="out_mode")
_pointwise("div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode)", "div", out="Scalar_mode_out")
_pointwise("pow.Tensor_Tensor(Tensor self, Tensor exponent)", "pow", out="Tensor_Tensor_out")
_pointwise("pow.Tensor_Scalar(Tensor self, Scalar exponent)", "pow", out="Tensor_Scalar_out")
_pointwise("pow.Scalar(Scalar self, Tensor exponent)", "pow", out="Scalar_out")
for _name in ("atan2", "floor_divide", "maximum", "minimum", "logical_and", "logical_or", "logical_xor"):
    _pointwise(f"{_name}(Tensor self, Tensor other)", _name)
_pointwise("hypot(Tensor self, Tensor other)", "hypot", FLOATS, Trait.OURS)
for _name in ("fmod", "remainder", "eq", "ne", "lt", "le", "gt", "ge"):
    _with_tensor_or_scalar(_name)

_pointwise("logical_not(Tensor self)", "logical_not")
_pointwise("bitwise_not(Tensor self)", "bitwise_not", INTEGERS | BOOL)
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    _with_tensor_or_scalar(_name, INTEGERS | BOOL)
for _name in ("bitwise_left_shift", "bitwise_right_shift"):
    _with_tensor_or_scalar(_name, INTEGERS | BOOL, "Tensor_Scalar")

_pointwise("clamp(Tensor self, Scalar? min=None, Scalar? max=None)", "clamp")
_pointwise("clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None)", "clamp", out="Tensor_out")
_pointwise("where.self(Tensor condition, Tensor self, Tensor other)", "where", BOOL | {DType.uint8}, out="self_out")
_pointwise("masked_fill.Scalar(Tensor self, Tensor mask, Scalar value)", "masked_fill", out="Scalar_out")
