"""The operators of PT2E's reference form, under the names that ExecuTorch gives their out variants."""

from .dtypes import FLOATS, INTEGERS, DType
from .registry import declare

_RANGE = "int quant_min, int quant_max, ScalarType dtype"
_OUT_DTYPE = "*, ScalarType? out_dtype=None"
_KNOWN = ("quant_min", "quant_max", "dtype", "out_dtype", "output_dtype")


def _pair(name: str, quantize: str, dequantize: str, overload: str = "", out: str = "out") -> None:
    declare(
        f"quantized_decomposed::quantize_{name}{overload}(Tensor input, {quantize}) -> Tensor",
        f"quantize_{name}",
        FLOATS,
        out=out,
        unused=["dtype"],
    )
    declare(
        f"quantized_decomposed::dequantize_{name}{overload}(Tensor input, {dequantize}) -> Tensor",
        f"dequantize_{name}",
        INTEGERS,
        out=out,
        unused=[argument for argument in _KNOWN if f" {argument}" in dequantize],
    )


_pair("per_tensor", f"float scale, int zero_point, {_RANGE}", f"float scale, int zero_point, {_RANGE}, {_OUT_DTYPE}")
_pair(
    "per_tensor",
    f"Tensor scale, Tensor zero_point, {_RANGE}",
    f"Tensor scale, Tensor zero_point, {_RANGE}, {_OUT_DTYPE}",
    overload=".tensor",
    out="Tensor_out",
)
_pair(
    "per_channel",
    f"Tensor scales, Tensor zero_points, int axis, {_RANGE}",
    f"Tensor scales, Tensor? zero_points, int axis, {_RANGE}, {_OUT_DTYPE}",
)
_pair(
    "per_token",
    f"Tensor scales, Tensor zero_points, {_RANGE}",
    f"Tensor scales, Tensor zero_points, {_RANGE}, ScalarType output_dtype",
)

declare(
    "quantized_decomposed::choose_qparams.tensor(Tensor input, int quant_min, int quant_max, float eps,"
    " ScalarType dtype) -> (Tensor, Tensor)",
    "choose_qparams",
    FLOATS,
    out="Tensor_out",
    unused=["dtype"],
)
declare(
    "quantized_decomposed::choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype) -> (Tensor, Tensor)",
    "choose_qparams_per_token_asymmetric",
    FLOATS,
    unused=["dtype"],
)


# ExecuTorch's compiler fuses the rest from the pairs above.
def _affine(name: str) -> str:
    return f"float {name}_scale, int {name}_zero_point, int {name}_quant_min, int {name}_quant_max"


declare(
    f"quantized_decomposed::add(Tensor a, {_affine('a')}, Tensor b, {_affine('b')}, {_affine('out')}) -> Tensor",
    "quantized_decomposed_add",
    INTEGERS,
    unused=["a_quant_min", "a_quant_max", "b_quant_min", "b_quant_max"],
)

_TABLE = (
    "Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, int weight_quant_min, int weight_quant_max,"
    " Tensor indices"
)
_BYTES = frozenset({DType.int8, DType.uint8})
_LIMITS = ["weight_quant_min", "weight_quant_max"]
for _name in ("embedding_byte", "embedding_4bit", "embedding_2bit"):
    declare(f"quantized_decomposed::{_name}({_TABLE}) -> Tensor", _name, _BYTES, unused=_LIMITS)
    declare(
        f"quantized_decomposed::{_name}.dtype({_TABLE}, *, ScalarType? dtype=None) -> Tensor",
        _name,
        _BYTES,
        out="dtype_out",
        unused=[*_LIMITS, "dtype"],
    )
