"""Finding a mixture of experts: one layer for all of them, from whose result each row takes the columns of a few."""

from ..ir import Value
from ..ir.patterns import Pattern, op, tensor
from .nodes import EXPAND, VIEW


def _repeats_along_columns(index: Value) -> bool:
    expansion = index.producer
    return expansion is not None and index.rank == 3 and expansion["self"].shape == (*index.shape[:2], 1)


def chosen_from(layer: Pattern) -> Pattern:
    """`by_expert` is the layer's result as [rows][experts][columns], and `choices` is [rows][choices][1]."""
    index = op(EXPAND, tensor("choices"), ...).where(_repeats_along_columns)
    return op("aten.gather.default", op(VIEW, layer, ...).named("by_expert"), 1, index, ...)
