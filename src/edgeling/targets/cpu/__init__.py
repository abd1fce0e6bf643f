"""Edgeling's runtime on a desktop or phone CPU."""

from ...ir import Graph, Node
from ...passes import has_kernel


class Cpu:
    name = "cpu"
    stock = False

    def lower(self, graph: Graph) -> Graph:
        return graph

    def supports(self, node: Node) -> bool:
        return has_kernel(node)
