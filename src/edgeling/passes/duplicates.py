"""Computing each expression once."""

from typing import Any

from ..ir import Graph, Node, Replacement, Rewriter, Symbolic, Value, rewrite, rule
from ..ir.graph import map_leaves
from .constants import is_pure


def _identity(leaf: Any) -> Any:
    if isinstance(leaf, Value) and leaf.data is not None and leaf.shape == ():
        return leaf.dtype, leaf.quantization, repr(leaf.data.item())
    return leaf if isinstance(leaf, Value | Symbolic) else repr(leaf)  # 1, 1.0 and True differ, as do 0.0 and -0.0


def merge_duplicates(graph: Graph) -> Graph:
    seen: dict[Any, Node] = {}

    @rule()
    def reuse(rewriter: Rewriter, node: Node) -> Replacement:
        if not is_pure(node):
            return None
        results = tuple((output.type, output.quantization) for output in node.outputs)
        # Each region has a rewriter of its own, and cannot see the values of another.
        key = (rewriter, node.operator, map_leaves(_identity, tuple(node.arguments.values())), results)
        first = seen.setdefault(key, node)
        return None if first is node else first.outputs

    return rewrite(graph, [reuse])
