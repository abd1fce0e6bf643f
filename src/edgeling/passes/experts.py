"""Finding a mixture of experts: one layer for all of them, from whose result each row takes the columns of a few."""

from collections.abc import Iterable

from ..ir import Graph, Node, Value
from ..ir.patterns import Pattern, op, tensor
from .nodes import EXPAND, VIEW

_LAYERS = ("aten.linear.default", "aten.mm.default", "aten.addmm.default", "aten.embedding.default")


def _repeats_along_columns(index: Value) -> bool:
    expansion = index.producer
    return expansion is not None and index.rank == 3 and expansion["self"].shape == (*index.shape[:2], 1)


def chosen_from(layer: Pattern) -> Pattern:
    """`by_expert` is the layer's result as [rows][experts][columns], and `choices` is [rows][choices][1]."""
    index = op(EXPAND, tensor("choices"), ...).where(_repeats_along_columns)
    return op("aten.gather.default", op(VIEW, layer, ...).named("by_expert"), 1, index, ...)


def routers(graphs: Iterable[Graph]) -> list[Node]:
    """The last layers on the way to each choice of experts. They are tiny, and a small error swaps a whole expert."""
    chosen = chosen_from(op("aten.linear.default", ...))
    results = (node.outputs[0] for graph in graphs for node in graph.walk() if node.outputs)
    pending = [found.choices for result in results if (found := chosen.match(result))]
    layers = []
    seen: set[Node] = set()
    while pending:
        node = pending.pop().producer
        if node is None or node in seen:
            continue
        seen.add(node)
        if node.operator.name in _LAYERS:
            layers.append(node)
        else:
            pending += node.inputs
    return layers
