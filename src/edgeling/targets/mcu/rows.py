"""Softmax, layer norm and RMS norm on int8. native/kernels/mcu/rows.cpp says what their constants mean."""

import math
from typing import Any

import torch

from ...ir import Node, Rewriter, TensorType, Value, constant
from ...ops import DType
from ...passes.nodes import ADD
from .levels import Operand, Result, fuses, int8, read_constant

_RMS_NORM = "aten.rms_norm.default"
_LONGEST_NORM = 1 << 14
_NO_WEIGHT = 30.0  # exp(-30) is far below a step of any result.


def is_rms_norm(node: Node) -> bool:
    return node.operator.name == _RMS_NORM and node["input"].dtype == DType.float32


@fuses("aten.native_layer_norm.default", _RMS_NORM)
def normalize_levels(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    source, count = Operand.of(node["input"]), len(node["normalized_shape"])
    length = math.prod(node["input"].shape[-count:])
    if source is None or not isinstance(length, int) or length > _LONGEST_NORM:
        return None
    weight, bias = (
        read_constant(given) if (given := node.arguments.get(name)) else torch.full((length,), default).double()
        for name, default in (("weight", 1.0), ("bias", 0.0))
    )
    if weight is None or bias is None:
        return None
    gains, offsets = weight.flatten() / result.scale, (bias.flatten() / result.scale + result.zero_point) * 2**12
    epsilon = (torch.finfo().eps if node["eps"] is None else node["eps"]) * (length / source.scale) ** 2 * 2**16
    if not (gains.abs().max() < 2**30 and offsets.abs().max() < 2**30 and 0 <= epsilon <= 2**61):
        return None
    bits = min(30 - math.frexp(gains.abs().max().item())[1], 40)
    rows = rewriter.view(source.levels, (*source.levels.shape[:-count], length))
    normalized = rewriter.call(
        "edgeling.int8_layer_norm.default",
        rows.type,
        rows,
        *(constant(each.round().to(torch.int32)) for each in (gains * 2**bits, offsets)),
        shift=bits + 4,
        epsilon=max(round(epsilon), 1),
        zero_point=source.zero_point if node.operator.name == _RMS_NORM else None,
        low=result.low,
        high=result.high,
    )
    return rewriter.view(normalized, source.levels.shape)


def _removes(fill: float | None, scores: Operand) -> bool:
    """Whether a score that is set to this, or has it added, is left with no weight."""
    return fill is not None and fill < -(255 * scores.scale + _NO_WEIGHT)


def _choices(value: Value) -> list[tuple[Value, Value, bool, float | None]]:
    """Ways to read it as a choice: the tensor, the mask, the mask's value that keeps it, and what is put elsewhere."""

    def fill(other: Any) -> float | None:
        if isinstance(other, Value):
            return other.data.item() if other.data is not None and other.data.numel() == 1 else None
        return other if isinstance(other, int | float) else None

    if node := value.produced_by("aten.masked_fill.Scalar"):
        return [(node["self"], node["mask"], False, fill(node["value"]))]
    if node := value.produced_by("aten.where.self"):
        a, b, mask = node["self"], node["other"], node["condition"]
        return [(a, mask, True, fill(b)), (b, mask, False, fill(a))]
    return []


def _unmasked(rewriter: Rewriter, value: Value) -> tuple[Operand, Value | None] | None:
    """The scores before any mask, and where they count. A finite mask that covers a whole row leaves it some weight."""
    if scores := Operand.of(value):
        return scores, None
    if total := value.produced_by(ADD[0]):
        scores, added = Operand.of(total["self"]), read_constant(total["other"])
        if not scores or added is None or total["alpha"] != 1 or not added.dim():
            return None
        kept = added == 0
        fits = kept.any(-1).all() and (kept.all() or _removes(added[~kept].max().item(), scores))
        return (scores, constant(kept)) if fits else None
    for tensor, mask, keeps, fill in _choices(value):
        if (
            not (scores := Operand.of(tensor))
            or not _removes(fill, scores)
            or mask.dtype != DType.bool
            or not mask.rank
        ):
            continue
        if mask.data is not None:
            kept = mask.data == keeps
            return (scores, constant(kept)) if kept.any(-1).all() else None
        if fill == -math.inf:
            return scores, mask if keeps else rewriter.call("aten.logical_not.default", mask.type, mask)
    return None


def _repeating(rewriter: Rewriter, mask: Value, shape: tuple[object, ...]) -> Value:
    """With the last dimensions of the scores, so that it repeats over the others."""
    first = next((dim for dim, size in enumerate(mask.shape) if size != 1), mask.rank - 1)
    mask = rewriter.view(mask, mask.shape[first:])
    wanted = TensorType(DType.bool, shape[-mask.rank :])  # type: ignore[arg-type]
    return mask if mask.type == wanted else rewriter.call("aten.expand_copy.default", wanted, mask, wanted.shape)


@fuses("aten._softmax.default")
def softmax_levels(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    found, shape = _unmasked(rewriter, node["self"]), node.output.shape
    if found is None or not shape or not 2**-22 <= result.scale <= 2**8:
        return None
    (scores, mask), order = found, list(range(len(shape)))
    order[node["dim"]], order[-1] = order[-1], order[node["dim"]]
    if scores.levels.shape != shape or (mask and order[-1] != len(shape) - 1):
        return None
    rows = rewriter.permute(scores.levels, order)
    powers = (torch.arange(256, dtype=torch.float64) * -scores.scale).exp() * 2**22
    constants = mask and _repeating(rewriter, mask, shape), constant(powers.round().to(torch.int32))
    weights = rewriter.call(
        "edgeling.int8_softmax.default",
        int8(rows.shape),
        rows,
        *constants,
        round(2**16 / result.scale),
        **result.arguments,
    )
    return rewriter.permute(weights, order)


RULES = (normalize_levels, softmax_levels)
