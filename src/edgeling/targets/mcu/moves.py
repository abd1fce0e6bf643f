"""Operators that only move or pick elements work on int8: a dequantization goes past them."""

from ...ir import Node, Replacement, Rewriter, Value, rule
from ...ops import DType
from ...passes.nodes import PAD, PERMUTE, SLICE, VIEW, first_input, rebuild, redo
from .levels import DEQUANTIZE, QUANTIZE, Result, fuses, int8

_MOVES = (
    *(VIEW, PERMUTE, SLICE, PAD, "aten.select_copy.int", "aten.expand_copy.default", "aten.repeat.default"),
    *("aten.flip.default", "aten.roll.default", "aten.upsample_nearest2d.vec", "aten.pixel_unshuffle.default"),
    *(f"aten.{kind}_pad{rank}d.default" for kind in ("reflection", "replication") for rank in (1, 2)),
)


@rule(*_MOVES)
def move_levels(rewriter: Rewriter, node: Node) -> Replacement:
    back = first_input(node).produced_by(DEQUANTIZE)
    if back is None or node.arguments.get("value", 0) != 0 or DType.int8 not in node.operator.dtypes:
        return None
    moved = redo(rewriter, node, back["input"], **({"value": back["zero_point"]} if "value" in node.arguments else {}))
    return rebuild(rewriter, back, node.output.tensor_type, input=moved)


@fuses("aten.cat.default", "aten.stack.default")
def join_levels(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    """Each part is quantized by itself, which costs nothing where it has the result's scale."""
    if any(part.dtype != DType.float32 for part in node["tensors"]):
        return None
    parts = [
        rewriter.call(QUANTIZE, int8(part.shape), part, 1 / result.scale, **result.arguments)
        for part in node["tensors"]
    ]
    return rebuild(rewriter, node, int8(node.output.shape), tensors=parts)


@rule(QUANTIZE)
def quantize_before_move(rewriter: Rewriter, node: Node) -> Replacement:
    """An input is quantized once for all its views, and a convolution can then take in its padding."""
    move = node["input"].produced_by(VIEW, PAD)
    if move is None or move.arguments.get("value", 0) != 0 or not node["low"] <= node["out_zero_point"] <= node["high"]:
        return None
    levels = rebuild(rewriter, node, int8(move["self"].shape), input=move["self"])
    return redo(rewriter, move, levels, **({"value": node["out_zero_point"]} if "value" in move.arguments else {}))


RULES = (move_levels, join_levels)
