"""The operators of targets `xtensa` and `cortex-m`. Images are NHWC, and docs/format.md has the arithmetic."""

from .dtypes import FLOAT32, DType
from .registry import declare
from .schema import Trait

_INT8 = frozenset({DType.int8})

_WINDOW = "SymInt[] kernel, int[] stride, int[] padding, int[] dilation"
_RESULT = "int out_zero_point, int low, int high"
_LAYER = f"Tensor input, Tensor weight, Tensor bias, Tensor? factors, int zero_point, int weight_zero_point, {_RESULT}"
_PAIR = "Tensor self, Tensor other, int zero_point, int other_zero_point"


def _declare(name: str, arguments: str, traits: Trait = Trait.NONE, overwrites: tuple[str, ...] = ()) -> None:
    dtypes = FLOAT32 if name.startswith("float") or name == "int8_quantize" else _INT8
    declare(f"edgeling::{name}({arguments}) -> Tensor", name, dtypes, traits, overwrites=overwrites)


_declare("int8_quantize", f"Tensor input, float inverse_scale, {_RESULT}", Trait.POINTWISE)
_declare("int8_dequantize", "Tensor input, float scale, int zero_point", Trait.POINTWISE)

_declare("int8_linear", _LAYER)
_declare("int8_conv2d", f"{_LAYER}, {_WINDOW}, int groups")
_declare("int8_depthwise_conv2d", f"{_LAYER}, {_WINDOW}")
_declare("int8_transposed_conv2d", f"{_LAYER}, {_WINDOW}, int groups")
_declare("int8_matmul", f"{_PAIR}, int factor, {_RESULT}")

_declare("int8_add", f"{_PAIR}, int gain, int other_gain, int shift, {_RESULT}", Trait.POINTWISE, ("self", "other"))
_declare("int8_mul", f"{_PAIR}, int factor, {_RESULT}", Trait.POINTWISE, ("self", "other"))
_declare("int8_relu", "Tensor input, int low, int high", Trait.POINTWISE, ("input",))
_declare("int8_look_up", "Tensor input, Tensor table", overwrites=("input",))

_declare("int8_max_pool2d", f"Tensor input, {_WINDOW}")
_declare("int8_avg_pool2d", f"Tensor input, {_WINDOW}, int[]? overhang, int zero_point, int factor, {_RESULT}")
_declare(
    "int8_layer_norm",
    "Tensor input, Tensor gains, Tensor offsets, int shift, int epsilon, int? zero_point, int low, int high",
    overwrites=("input",),
)
_declare("int8_softmax", f"Tensor input, Tensor? mask, Tensor powers, int levels, {_RESULT}", overwrites=("input",))

_declare("float_conv2d", f"Tensor input, Tensor weight, Tensor? bias, {_WINDOW}, int groups, bool transposed")
_declare("float_matmul", "Tensor self, Tensor other, Tensor? bias")
