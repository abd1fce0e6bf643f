"""Reading PT2E's reference form. All 8-bit activations become int8."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ...ir import Node, Replacement, Rewriter, Rule, Size, TensorType, Value, constant, rule
from ...ops import DType
from ...passes.nodes import CLAMPS, PERMUTE, VIEW, are_floats, clamp_bounds, producer_behind, scaling

QUANTIZE, DEQUANTIZE = "edgeling.int8_quantize.default", "edgeling.int8_dequantize.default"
_PT2E = "quantized_decomposed.{}.default"
_SHIFTS = {DType.int8: 0, DType.uint8: -128}


def int8(shape: tuple[Size, ...] | list[Size]) -> TensorType:
    return TensorType(DType.int8, tuple(shape))


def factor_word(real: float) -> int:
    """A positive number as native/kernels/mcu/fixed_point.h reads it: 25 bits of mantissa over 6 of shift."""
    fraction, exponent = math.frexp(min(real, 2.0**20))
    if (mantissa := round(fraction * 2**25)) == 2**25:
        mantissa, exponent = 2**24, exponent + 1
    shift = -1 - exponent
    return mantissa << 6 | shift + 31 if shift <= 32 else 32


class Operand(NamedTuple):
    levels: Value
    scale: float
    zero_point: int

    @staticmethod
    def of(value: object) -> Operand | None:
        node = value.produced_by(DEQUANTIZE) if isinstance(value, Value) else None
        return Operand(node["input"], node["scale"], node["zero_point"]) if node else None


@dataclass(frozen=True)
class Result:
    """How an operator's result is stored, with the clamps and scalings that follow it taken in."""

    scale: float
    zero_point: int
    low: int
    high: int

    @property
    def arguments(self) -> dict[str, int]:
        return {"out_zero_point": self.zero_point, "low": self.low, "high": self.high}

    def clamped(self, *bounds: float) -> Result:
        low, high = (round(min(max(end / self.scale + self.zero_point, self.low), self.high)) for end in bounds)
        return replace(self, low=low, high=high)


Fusion = Callable[[Rewriter, Node, Result], Value | None]


def fuses(*operators: str) -> Callable[[Fusion], Rule]:
    """Makes a rule of a function that computes one of these operators straight to int8, where that is all it is for."""

    def decorate(fuse: Fusion) -> Rule:
        def at_quantize(rewriter: Rewriter, node: Node) -> Replacement:
            value, moves = node["input"], []
            result = Result(1 / node["inverse_scale"], node["out_zero_point"], node["low"], node["high"])
            while True:
                found, move = producer_behind(rewriter, value)
                moves.append(move)
                if found and found.operator.name in CLAMPS and (bounds := clamp_bounds(found)):
                    value, result = found["self"], result.clamped(*bounds)
                elif (scaled := scaling(found)) and scaled[1] > 0:
                    value, result = scaled[0], replace(result, scale=result.scale / scaled[1])
                else:
                    break
            if not found or found.operator.name not in operators or any(map(rewriter.is_used, found.outputs[1:])):
                return None
            if not are_floats(found.output) or (fused := fuse(rewriter, found, result)) is None:
                return None
            for move in reversed(moves):
                fused = move(fused)
            return fused

        return rule(QUANTIZE)(at_quantize)

    return decorate


class Stored(NamedTuple):
    """A constant as steps * scales, both of its shape."""

    steps: torch.Tensor
    scales: torch.Tensor

    def map(self, move: Callable[[torch.Tensor], torch.Tensor]) -> Stored:
        return Stored(move(self.steps), move(self.scales))


def read_stored(value: Value) -> Stored | None:
    """A constant that is stored as integers."""
    if (move := value.produced_by(PERMUTE, VIEW)) and (inner := read_stored(move["self"])):
        if move.operator.name == PERMUTE:
            return inner.map(lambda tensor: tensor.permute(move["dims"]))
        return inner.map(lambda tensor: tensor.reshape(value.tensor_type.max_shape))
    node = value.produced_by(DEQUANTIZE, *map(_PT2E.format, ("dequantize_per_tensor", "dequantize_per_channel")))
    if node is None or any(each.data is None for each in node.inputs):
        return None
    shape = [-1 if dim == node.arguments.get("axis", 0) % value.rank else 1 for dim in range(value.rank)]
    scales, zero_points = (
        torch.as_tensor(getattr(each, "data", each or 0), dtype=torch.float64).reshape(shape)
        for each in list(node.arguments.values())[1:3]
    )
    steps = node["input"].data.double() - zero_points
    return Stored(steps, scales.expand_as(steps))


def read_constant(value: Value) -> torch.Tensor | None:
    """In float64, however it is stored."""
    if value.data is not None:
        return value.data.double()
    stored = read_stored(value)
    return stored.steps * stored.scales if stored else None


def _has_plain_levels(node: Node, dtype: DType) -> bool:
    known = isinstance(node["scale"], float) and isinstance(node["zero_point"], int)
    return (
        known
        and dtype in _SHIFTS
        and 0 < node["scale"] < math.inf
        and 0 <= node["zero_point"] + _SHIFTS[dtype] + 128 < 256
    )


@rule(_PT2E.format("dequantize_per_tensor"))
def signed_levels(rewriter: Rewriter, node: Node) -> Replacement:
    stored = node["input"]
    if not are_floats(node.output) or not _has_plain_levels(node, stored.dtype):
        return None
    shift, maker = _SHIFTS[stored.dtype], stored.produced_by(_PT2E.format("quantize_per_tensor"))
    if stored.data is not None:
        stored = constant((stored.data.int() + shift).to(torch.int8), stored.name)
    elif maker and are_floats(maker["input"]) and _has_plain_levels(maker, stored.dtype):
        levels = (maker[name] + shift for name in ("zero_point", "quant_min", "quant_max"))
        stored = rewriter.call(QUANTIZE, int8(stored.shape), maker["input"], 1 / maker["scale"], *levels)
    elif shift:
        return None
    return rewriter.call(DEQUANTIZE, node.output.type, stored, node["scale"], node["zero_point"] + shift)


RULES = (signed_levels,)
