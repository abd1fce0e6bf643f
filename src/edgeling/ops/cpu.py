"""The fused operators of target `cpu`. Images are NHWC, and docs/format.md has the layouts of the weights."""

from .dtypes import FLOAT32, DType
from .registry import declare
from .schema import Trait

_BYTES = frozenset({DType.uint8})

_WINDOW = "SymInt[] kernel, SymInt[] stride, SymInt[] padding, int[] dilation"
_WEIGHTS = "Tensor weight, Tensor bias, int activation, float[] parameters"
_INTEGER_WEIGHTS = f"{_WEIGHTS}, Tensor scales, Tensor weight_sums, int zero_point"

declare(
    f"edgeling::conv2d(Tensor input, Tensor? residual, {_WINDOW}, int groups, {_WEIGHTS}) -> Tensor", "conv2d", FLOAT32
)
declare(
    f"edgeling::linear(Tensor input, Tensor? residual, {_WEIGHTS}) -> Tensor",
    "fused_linear",
    FLOAT32,
    overwrites=["residual"],
)
declare(
    f"edgeling::inverted_residual(Tensor input, Tensor? residual, {_WINDOW}, Tensor[] weights, Tensor[] biases, "
    "int[] activations, float[] parameters, Tensor[] scales, Tensor[] weight_sums, int[] zero_points) -> Tensor",
    "inverted_residual",
    FLOAT32 | _BYTES,
)
declare("edgeling::join_columns(Tensor[] inputs, int[] pieces) -> Tensor", "join_columns", FLOAT32 | _BYTES)
declare(
    f"edgeling::joined_layer(Tensor[] inputs, int[] pieces, Tensor? gate, Tensor? residual, {_WINDOW}, {_WEIGHTS}, "
    "Tensor? scales, Tensor? weight_sums, int zero_point) -> Tensor",
    "joined_layer",
    FLOAT32 | _BYTES,
)
declare("edgeling::bmm_transposed(Tensor self, Tensor mat2) -> Tensor", "bmm_transposed", FLOAT32)
declare(f"edgeling::max_pool2d(Tensor input, {_WINDOW}) -> Tensor", "max_pool_nhwc", FLOAT32 | _BYTES)
declare(f"edgeling::avg_pool2d(Tensor input, {_WINDOW}, SymInt[]? overhang) -> Tensor", "avg_pool_nhwc", FLOAT32)
declare(
    "edgeling::normalize(Tensor input, Tensor? weight, Tensor? bias, float epsilon, bool centered) -> Tensor",
    "normalize_rows",
    FLOAT32,
    overwrites=["input"],
)
_ATTENTION = (
    "Tensor query, Tensor key, Tensor value, Tensor? mask, int heads, int key_heads, int[] first_heads, "
    "bool[] tokens_first, float scale, bool causal, bool zero_when_masked"
)
for _name in ("attention", "rounded_attention"):
    declare(f"edgeling::{_name}({_ATTENTION}) -> Tensor", _name, FLOAT32)
declare(
    f"edgeling::decoder_attention({_ATTENTION}, Tensor? key_scales, Tensor? value_scales, float cap, "
    "bool mean_when_masked) -> Tensor",
    "decoder_attention",
    FLOAT32,
)
for _name in ("rotate_halves", "rotate_pairs"):
    declare(
        f"edgeling::{_name}(Tensor input, int first_head, int heads, Tensor cos, Tensor sin) -> Tensor", _name, FLOAT32
    )
declare(
    "edgeling::expert_linear(Tensor input, Tensor choices, Tensor weight, Tensor? factors, int experts, int columns) "
    "-> Tensor",
    "expert_linear",
    FLOAT32,
)
declare("edgeling::gate(Tensor input, int activation, bool gate_first) -> Tensor", "gate", FLOAT32)
declare(
    "edgeling::packed_embedding(Tensor weight, int columns, Tensor indices) -> Tensor",
    "packed_embedding",
    FLOAT32 | {DType.float16},
)

declare(
    "edgeling::grouped_linear(Tensor input, Tensor? residual, Tensor weight, Tensor factors, Tensor? bias, "
    "int columns) -> Tensor",
    "grouped_linear",
    FLOAT32,
    overwrites=["residual"],
)
declare(
    "edgeling::quantized_grouped_linear(Tensor input, Tensor? residual, Tensor rows, Tensor weight, "
    "Tensor weight_sums, Tensor? bias) -> Tensor",
    "quantized_grouped_linear",
    _BYTES,
    overwrites=["residual"],
)
declare(
    "edgeling::grouped_embedding(Tensor weight, Tensor factors, int columns, Tensor indices) -> Tensor",
    "grouped_embedding",
    _BYTES,
)

declare(
    f"edgeling::quantized_conv2d(Tensor input, Tensor? residual, {_WINDOW}, int groups, {_INTEGER_WEIGHTS}) -> Tensor",
    "quantized_conv2d",
    _BYTES,
)
declare(
    f"edgeling::quantized_linear(Tensor input, Tensor? residual, Tensor? rows, {_INTEGER_WEIGHTS}) -> Tensor",
    "quantized_linear",
    _BYTES,
    overwrites=["residual"],
)
declare(
    f"edgeling::quantized_avg_pool2d(Tensor input, {_WINDOW}, SymInt[]? overhang, float scale, int zero_point, "
    "float offset, float low, float high) -> Tensor",
    "quantized_avg_pool_nhwc",
    _BYTES,
)
declare(
    "edgeling::quantized_bmm(Tensor self, Tensor mat2, int self_zero_point, int mat2_zero_point, float scale, "
    "float offset, float low, float high) -> Tensor",
    "quantized_bmm",
    _BYTES,
)
for _name in ("quantized_add", "quantized_mul"):
    declare(
        f"edgeling::{_name}(Tensor self, Tensor other, float[] parameters) -> Tensor",
        _name,
        _BYTES,
        overwrites=["self", "other"],
    )
declare("edgeling::look_up(Tensor input, Tensor table) -> Tensor", "look_up", _BYTES, overwrites=["input"])
declare(
    "edgeling::quantize(Tensor input, float scale, int zero_point, int low, int high) -> Tensor",
    "quantize_bytes",
    FLOAT32,
    Trait.POINTWISE,
)
declare(
    "edgeling::dequantize(Tensor input, float scale, int zero_point) -> Tensor",
    "dequantize_bytes",
    _BYTES,
    Trait.POINTWISE,
)
declare("edgeling::quantize_rows(Tensor input) -> (Tensor, Tensor)", "quantize_rows", FLOAT32)
