"""Finding the layers that choose among experts. They are tiny, and a small error in one swaps a whole expert."""

from collections.abc import Iterable
from typing import Any

from ...ir import Graph, Node
from ...ir.patterns import op
from ...passes.experts import chosen_from
from .matrices import use_of

_CHOSEN = chosen_from(op("aten.linear.default", ...))


def router_keys(graphs: Iterable[Graph]) -> set[Any]:
    """Of the last matrices on the way to each choice of experts."""
    results = (node.outputs[0] for graph in graphs for node in graph.walk() if node.outputs)
    pending = [found.choices for result in results if (found := _CHOSEN.match(result))]
    keys = set()
    seen: set[Node] = set()
    while pending:
        node = pending.pop().producer
        if node is None or node in seen:
            continue
        seen.add(node)
        if use := use_of(node):
            keys.add(use.key)
        else:
            pending += node.inputs
    return keys
