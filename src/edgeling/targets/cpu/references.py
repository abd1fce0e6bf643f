"""What the fused operators compute, in PyTorch, for the evaluator.

Where a result may be bytes or floats, these return real values, and the evaluator rounds them to the node's dtype.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ir import reference
from ...quantize.groupwise.references import block_product, grouped_linear
from .layer import Activation
from .weight_layout import unpack_dense, unpack_depthwise

_FUNCTIONS: dict[int, Callable[[Tensor], Tensor]] = {
    Activation.HARDSWISH: F.hardswish,
    Activation.HARDSIGMOID: F.hardsigmoid,
    Activation.SILU: F.silu,
    Activation.SIGMOID: torch.sigmoid,
    Activation.TANH: torch.tanh,
    Activation.GELU: F.gelu,
    Activation.GELU_TANH: lambda x: F.gelu(x, approximate="tanh"),
}


def _padded(image: Tensor, padding: Sequence[int], value: float = 0) -> Tensor:
    top, left, bottom, right = padding
    return F.pad(image.permute(0, 3, 1, 2), (left, right, top, bottom), value=value)


def _sums(image: Tensor, window: Sequence[Any], packed: Tensor, columns: int) -> Tensor:
    kernel, stride, padding, dilation, groups = window
    if packed.dim() == 3:
        weights = unpack_depthwise(packed, columns, kernel)
    else:
        weights = unpack_dense(packed, columns, image.shape[-1], kernel, dilation)
    sums = F.conv2d(_padded(image, padding), weights.to(image.dtype), None, stride, 0, dilation, groups)
    return sums.permute(0, 2, 3, 1)


def _row_sums(rows: Tensor, packed: Tensor, columns: int) -> Tensor:
    return F.linear(rows, unpack_dense(packed, columns, rows.shape[-1], (1, 1), (1, 1)).flatten(1).to(rows.dtype))


def _finish(x: Tensor, residual: Tensor | None, activation: int, parameters: Sequence[float]) -> Tensor:
    slope, low, high, *integer_parameters = parameters
    residual_scale, out_scale, out_offset = integer_parameters or (1, 1, 0)
    x = x if residual is None else x + residual * residual_scale
    if activation != Activation.CLAMP:
        x = F.leaky_relu(x, slope) if activation == Activation.LEAKY_RELU else _FUNCTIONS[activation](x)
    return (x * out_scale + out_offset).clamp(low, high).float()


@reference("edgeling.conv2d.default")
def _conv2d(image: Tensor, residual: Tensor | None, *rest: Any) -> Tensor:
    *window, weight, bias, activation, parameters = rest
    return _finish(_sums(image, window, weight, len(bias)) + bias, residual, activation, parameters)


@reference("edgeling.linear.default")
def _linear(rows: Tensor, residual: Tensor | None, weight: Tensor, bias: Tensor, *activation: Any) -> Tensor:
    return _finish(_row_sums(rows, weight, len(bias)) + bias, residual, *activation)


@reference("edgeling.quantized_conv2d.default")
def _quantized_conv2d(image: Tensor, residual: Tensor | None, *rest: Any) -> Tensor:
    *window, weight, bias, activation, parameters, scales, _, zero_point = rest
    sums = _sums(image.double() - zero_point, window, weight, len(bias))
    return _finish(sums * scales + bias, residual, activation, parameters)


def _real_rows(levels: Tensor, rows: Tensor) -> Tensor:
    row_scales, row_zero_points = rows.split(1, -1)
    return (levels.double() - row_zero_points) * row_scales


@reference("edgeling.quantized_grouped_linear.default")
def _quantized_grouped_linear(
    levels: Tensor, residual: Tensor | None, rows: Tensor, weight: Tensor, weight_sums: Tensor, bias: Tensor | None
) -> Tensor:
    return block_product(_real_rows(levels, rows).float(), residual, weight, bias, len(weight_sums))


@reference("edgeling.quantized_linear.default")
def _quantized_linear(levels: Tensor, residual: Tensor | None, rows: Tensor | None, *rest: Any) -> Tensor:
    weight, bias, activation, parameters, scales, _, zero_point = rest
    real = levels.double() - zero_point if rows is None else _real_rows(levels, rows)
    return _finish(_row_sums(real, weight, len(bias)) * scales + bias, residual, activation, parameters)


@reference("edgeling.inverted_residual.default")
def _inverted_residual(image: Tensor, residual: Tensor | None, *rest: Any) -> Tensor:
    *window, weights, biases, activations, parameters, scales, weight_sums, zero_points = rest
    share = len(parameters) // len(weights)
    for index, (weight, bias, activation) in enumerate(zip(weights, biases, activations, strict=True)):
        is_last = index == len(weights) - 1
        added = residual if is_last else None
        constants: tuple[Any, ...] = (weight, bias, activation, parameters[index * share : (index + 1) * share])
        geometry: tuple[Any, ...] = (*window, len(bias)) if weight.dim() == 3 else ()
        if not scales:
            image = (_conv2d if geometry else _linear)(image, added, *geometry, *constants)
            continue
        integers = (*constants, scales[index], weight_sums[index], zero_points[index])
        real = (
            _quantized_conv2d(image, added, *geometry, *integers)
            if geometry
            else _quantized_linear(image, added, None, *integers)
        )
        image = real if is_last else real.round()
    return image


@reference("edgeling.join_columns.default")
def _join_columns(inputs: Sequence[Tensor], pieces: Sequence[int]) -> Tensor:
    triples = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    return torch.cat([inputs[which].narrow(-1, first, count) for which, first, count in triples], -1)


@reference("edgeling.joined_layer.default")
def _joined_layer(
    inputs: Sequence[Tensor], pieces: Sequence[int], gate: Tensor | None, residual: Tensor | None, *rest: Any
) -> Tensor:
    *window, weight, bias, activation, parameters, scales, weight_sums, zero_point = rest
    image = _join_columns(inputs, pieces)
    common: tuple[Any, ...] = (residual, *window, 1, weight, bias, activation, parameters)
    if scales is not None:
        return _quantized_conv2d(image, *common, scales, weight_sums, zero_point)
    return _conv2d(image if gate is None else image * gate.reshape(-1, 1, 1, image.shape[-1]), *common)


@reference("edgeling.bmm_transposed.default")
def _bmm_transposed(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.mT


@reference("edgeling.quantized_bmm.default")
def _quantized_bmm(a: Tensor, b: Tensor, a_zero_point: int, b_zero_point: int, *result: float) -> Tensor:
    scale, offset, low, high = result
    return (((a.double() - a_zero_point) @ (b.double() - b_zero_point)) * scale + offset).clamp(low, high).float()


@reference("edgeling.max_pool2d.default")
def _max_pool2d(image: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Tensor:
    pooled = F.max_pool2d(_padded(image.float(), padding, -math.inf), kernel, stride, 0, dilation)
    return pooled.permute(0, 2, 3, 1)


@reference("edgeling.avg_pool2d.default")
def _avg_pool2d(image: Tensor, kernel: Any, stride: Any, padding: Any, _dilation: Any, overhang: Any) -> Tensor:
    counted = _padded(torch.ones_like(image), padding)
    if overhang is not None:  # Then the padding counts too, but for the overhang.
        height, width = counted.shape[2:]
        counted[:, :, : height - overhang[0], : width - overhang[1]] = 1
    sums, counts = (F.avg_pool2d(tensor, kernel, stride) for tensor in (_padded(image, padding), counted))
    return (sums / counts).permute(0, 2, 3, 1)


@reference("edgeling.quantized_avg_pool2d.default")
def _quantized_avg_pool2d(image: Tensor, *rest: Any) -> Tensor:
    *window, scale, zero_point, offset, low, high = rest
    return (_avg_pool2d(image.double() - zero_point, *window) * scale + offset).clamp(low, high).float()


@reference("edgeling.normalize.default")
def _normalize(rows: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float, centered: bool) -> Tensor:
    norm = F.layer_norm if centered else F.rms_norm
    unit = norm(rows, rows.shape[-1:], eps=epsilon)
    return unit * (1 if weight is None else weight.flatten()) + (0 if bias is None else bias.flatten())


@reference("edgeling.decoder_attention.default")
@reference("edgeling.rounded_attention.default")
@reference("edgeling.attention.default")
def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *rest: Any) -> Tensor:
    heads, key_heads, first_heads, tokens_first, scale, causal, zero_when_masked, *options = rest
    key_scales, value_scales, cap, mean_when_masked = options or (None, None, 0, False)
    key = key.float() if key_scales is None else key * key_scales
    value = value.float() if value_scales is None else value * value_scales

    def one_for_each_head(operand: Tensor, first: int, count: int, is_tokens_first: bool) -> Tensor:
        heads_first = operand.transpose(1, 2) if is_tokens_first else operand
        return heads_first.narrow(1, first, count).repeat_interleave(heads // count, 1)

    counts = (heads, key_heads, key_heads)
    query, key, value = map(one_for_each_head, (query, key, value), first_heads, counts, tokens_first)
    scores = query @ key.mT * scale
    if cap:
        scores = (scores / cap).tanh() * cap
    if mask is not None:
        closed = torch.finfo(scores.dtype).min if mean_when_masked else -math.inf
        scores = scores.masked_fill(~mask, closed) if mask.dtype == torch.bool else scores + mask
    if causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    weights = scores.softmax(-1)
    if zero_when_masked:
        weights = weights.masked_fill((scores == -math.inf).all(-1, keepdim=True), 0)
    return (weights @ value).transpose(1, 2)


@reference("edgeling.rotate_halves.default")
def _rotate_halves(heads: Tensor, first: int, count: int, cos: Tensor, sin: Tensor) -> Tensor:
    x = heads.narrow(2, first, count)
    low, high = x.chunk(2, -1)
    return x * cos.unsqueeze(2) + torch.cat((-high, low), -1) * sin.unsqueeze(2)


@reference("edgeling.rotate_pairs.default")
def _rotate_pairs(heads: Tensor, first: int, count: int, cos: Tensor, sin: Tensor) -> Tensor:
    x = heads.narrow(2, first, count)
    turned = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    return x * cos.unsqueeze(2) + turned * sin.unsqueeze(2)


@reference("edgeling.expert_linear.default")
def _expert_linear(
    rows: Tensor, choices: Tensor, weight: Tensor, factors: Tensor | None, experts: int, columns: int
) -> Tensor:
    if factors is None:
        every = _row_sums(rows, weight, experts * columns)
    else:
        every = grouped_linear(rows, None, weight, factors, None, experts * columns)
    return every.unflatten(1, (experts, columns)).gather(1, choices.unsqueeze(2).expand(-1, -1, columns))


@reference("edgeling.gate.default")
def _gate(rows: Tensor, activation: int, gate_first: bool) -> Tensor:
    first, second = rows.chunk(2, -1)
    gate, passed = (first, second) if gate_first else (second, first)
    return _FUNCTIONS[activation](gate) * passed


@reference("edgeling.packed_embedding.default")
def _packed_embedding(weight: Tensor, columns: int, indices: Tensor) -> Tensor:
    return F.embedding(indices, unpack_dense(weight, columns, weight.shape[2], (1, 1), (1, 1)).flatten(1)).float()


@reference("edgeling.quantize.default")
def _quantize(real: Tensor, scale: float, zero_point: int, low: int, high: int) -> Tensor:
    return ((real * (1 / scale)).round() + zero_point).nan_to_num(low).clamp(low, high).to(torch.uint8)


@reference("edgeling.dequantize.default")
def _dequantize(levels: Tensor, scale: float, zero_point: int) -> Tensor:
    return (levels.float() - zero_point) * scale


@reference("edgeling.quantize_rows.default")
def _quantize_rows(real: Tensor) -> tuple[Tensor, Tensor]:
    scales, zero_points = torch.ops.quantized_decomposed.choose_qparams_per_token_asymmetric(real, torch.int8)
    rows = torch.cat((scales.float(), zero_points + 128.0), -1)
    return ((real * (1 / rows[..., :1])).round() + rows[..., 1:]).clamp(0, 255), rows


@reference("edgeling.look_up.default")
def _look_up(levels: Tensor, table: Tensor) -> Tensor:
    return table[levels.long()]


def _combine(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def run(a: Tensor, b: Tensor, parameters: Sequence[float]) -> Tensor:
        a_scale, a_zero_point, b_scale, b_zero_point, offset, low, high = parameters
        return (function((a - a_zero_point) * a_scale, (b - b_zero_point) * b_scale) + offset).clamp(low, high)

    return run


reference("edgeling.quantized_add.default")(_combine(torch.add))
reference("edgeling.quantized_mul.default")(_combine(torch.mul))
