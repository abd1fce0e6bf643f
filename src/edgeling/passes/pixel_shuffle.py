"""Putting together again a pixel shuffle that is spelled as a permutation between views, as in ExecuTorch's files."""

from ..ir import Node, Replacement, Rewriter, TensorType, Value
from ..ir.patterns import op, rule_for, tensor
from .nodes import PERMUTE, VIEW

_SPREAD = op(PERMUTE, op(VIEW, tensor("source"), ...).named("split"), (0, 1, 4, 2, 5, 3))


@rule_for(op(VIEW, _SPREAD.used_once(), ...))
def restore_pixel_shuffle(rewriter: Rewriter, node: Node, source: Value, split: Value) -> Replacement:
    batch, channels, factor, across, height, width = split.shape
    if not isinstance(factor, int) or factor != across or 0 in split.shape:
        return None
    if source.shape != (batch, channels * factor**2, height, width):
        return None
    shuffled = TensorType(source.dtype, (batch, channels, height * factor, width * factor))
    image = rewriter.call("aten.pixel_shuffle.default", shuffled, source, factor)
    return rewriter.view(image, node.output.shape)
