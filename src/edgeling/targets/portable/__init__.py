"""Standard operators only, for ExecuTorch's runtime as well as Edgeling's."""

from ...ir import Graph, Node
from ...ops import Trait
from ...passes import has_kernel
from .limits import exceeds_stock_kernel


class Portable:
    name = "portable"
    stock = True

    def lower(self, graph: Graph) -> Graph:
        return graph

    def supports(self, node: Node) -> bool:
        return has_kernel(node) and Trait.OURS not in node.operator.traits and not exceeds_stock_kernel(node)
