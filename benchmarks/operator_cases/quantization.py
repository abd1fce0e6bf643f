"""Conversions between floats and levels, and the quantized operators of ExecuTorch's files."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators of `quantized_decomposed`.
from torch import Tensor

from benchmarks.operator_cases.case import Call, assert_same
from benchmarks.operator_cases.tensors import IMAGE, TOKENS, integers, normal, uniform
from edgeling.quantize.groupwise.blocks import GROUP, pack_levels

_RANGE = (0, 255, torch.uint8)


def _within_one_level(actual: Tensor, expected: Tensor) -> None:
    """A product with a reciprocal and a division round a few halves differently."""
    if expected.is_floating_point():
        return assert_same(actual, expected)
    assert actual.dtype == expected.dtype and (actual != expected).double().mean() < 1e-3
    torch.testing.assert_close(actual.int(), expected.int(), rtol=0, atol=1)


def _levels(*shape: int, seed: int = 2) -> Tensor:
    return integers(*shape, below=256, dtype=torch.uint8, seed=seed)


def _conversions() -> Iterator[Call]:
    by_channel = uniform(96, low=0.02, high=0.04), integers(96, below=200)
    by_token = uniform(2, 197, 1, low=0.02, high=0.04), integers(2, 197, 1, below=200)
    for name, shape, arguments in (
        ("per_tensor", IMAGE, (0.03, 128, *_RANGE)),
        ("per_tensor.tensor", IMAGE, (torch.tensor(0.03), torch.tensor(128), *_RANGE)),
        ("per_channel", IMAGE, (*by_channel, 1, *_RANGE)),
        ("per_token", TOKENS, (*by_token, *_RANGE)),
    ):
        yield Call(f"quantized_decomposed.quantize_{name}", normal(*shape), *arguments, compare=_within_one_level)
        result_dtype = [torch.float32] if name == "per_token" else []
        yield Call(f"quantized_decomposed.dequantize_{name}", _levels(*shape), *arguments, *result_dtype)
    yield Call("quantized_decomposed.choose_qparams.tensor", normal(*TOKENS), 0, 255, 1e-7, torch.uint8)
    yield Call("quantized_decomposed.choose_qparams_per_token_asymmetric", normal(*TOKENS), torch.int8)


def _add(a: Tensor, *rest: Any) -> Tensor:
    a_scale, a_zero_point, _, _, b, b_scale, b_zero_point, _, _, scale, zero_point, low, high = rest
    total = (a.float() - a_zero_point) * a_scale + (b.float() - b_zero_point) * b_scale
    return (total / scale).round().add(zero_point).clamp(low, high).byte()


def _embedding(bits: int, table: Tensor, scales: Tensor, *rest: Any) -> Tensor:
    indices = rest[-1]
    rows = table[indices]
    if bits < 8:
        shifts = (4, 0) if bits == 4 else (0, 2, 4, 6)
        rows = torch.stack([(rows >> shift) % (1 << bits) for shift in shifts], -1).flatten(1).float() - (1 << bits - 1)
    return (rows.unflatten(1, (scales.shape[1], -1)) * scales[indices, :, None]).flatten(1)


def _stock_operators() -> Iterator[Call]:
    first, second = (_levels(*IMAGE), 0.031, 120, 0, 255), (_levels(*IMAGE, seed=5), 0.0173, 99, 0, 255)
    yield Call("quantized_decomposed.add", *first, *second, 0.0517, 128, 0, 255, like=_add, compare=_within_one_level)
    for name, bits in (("byte", 8), ("4bit", 4), ("2bit", 2)):
        arguments = _levels(4000, 768 * bits // 8), uniform(4000, 24), None, 0, 255, integers(256, below=4000)
        for overload in ("default", "dtype"):
            like = functools.partial(_embedding, bits)
            yield Call(f"quantized_decomposed.embedding_{name}.{overload}", *arguments, like=like)


def _quantize(x: Tensor, scale: float, zero_point: int, *_range: int) -> Tensor:
    return torch.ops.quantized_decomposed.quantize_per_tensor(x, scale, zero_point, *_RANGE)


def _quantize_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scales, zero_points = torch.ops.quantized_decomposed.choose_qparams_per_token_asymmetric(x, torch.int8)
    scales, zero_points = scales.float(), zero_points.float() + 128
    return ((x / scales).round() + zero_points).clamp(0, 255).byte(), torch.cat((scales, zero_points), -1)


def _bmm(a: Tensor, b: Tensor, a_zero_point: int, b_zero_point: int, scale: float, *_range: float) -> Tensor:
    return torch.bmm(a.float() - a_zero_point, b.float() - b_zero_point) * scale


def _own_operators() -> Iterator[Call]:
    x, levels = normal(*IMAGE), _levels(*IMAGE)
    yield Call("edgeling.quantize", x, 0.03, 128, 0, 255, like=_quantize, compare=_within_one_level)
    yield Call("edgeling.dequantize", levels, 0.03, 128, like=lambda x, scale, zero: (x.float() - zero) * scale)
    factors = _levels(12, 197, 64), _levels(12, 64, 197)
    yield Call("edgeling.quantized_bmm", *factors, 120, 130, 1e-3, 0.0, -torch.inf, torch.inf, like=_bmm)
    yield Call("edgeling.look_up", levels, _levels(256), like=lambda x, table: table[x.int()])
    yield Call("edgeling.quantize_rows", normal(*TOKENS), like=_quantize_rows, compare=_within_one_level)


def _four_bit_layer() -> Call:
    """Beside a linear layer of the same weights in float."""
    columns, groups = 768, TOKENS[-1] // GROUP
    levels = integers(columns, groups, GROUP, below=16, dtype=torch.int8) - 8
    scales = uniform(columns, groups, 1, low=0.01, high=0.02).bfloat16()
    weights = (levels * scales.float()).flatten(1)

    def in_float(x: Tensor, _residual: None, rows: Tensor, *_weights: Any) -> Tensor:
        return ((x - rows[..., 1:]) * rows[..., :1]) @ weights.T

    x, rows = _quantize_rows(normal(*TOKENS))
    blocks, sums = (torch.nn.Parameter(each, False) for each in (pack_levels(levels, scales, bits=4), weights.sum(1)))
    return Call("edgeling.quantized_grouped_linear", x, None, rows, blocks, sums, None, like=in_float)


def cases() -> list[Call]:
    return [*_conversions(), *_stock_operators(), *_own_operators(), _four_bit_layer()]
