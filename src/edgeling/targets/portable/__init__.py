"""Standard operators only, for ExecuTorch's runtime as well as Edgeling's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...catalog import Descriptor

if TYPE_CHECKING:
    from ...ir import Graph, Node


class Portable:
    name = "portable"
    stock = True

    def lower(self, graph: Graph) -> Graph:
        from ...ir import rewrite
        from ...passes.lookups import look_up_bytes

        return rewrite(graph, [look_up_bytes])

    def supports(self, node: Node) -> bool:
        from ...ops import Trait
        from ...passes import has_kernel
        from .limits import exceeds_stock_kernel

        return has_kernel(node) and Trait.OURS not in node.operator.traits and not exceeds_stock_kernel(node)


DESCRIPTOR = Descriptor(
    target=Portable, summary="ExecuTorch's runtime too", recipes=("int8", "int8-dynamic"), quantizes_tables=True
)
