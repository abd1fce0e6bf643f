"""Edgeling's runtime on a desktop or phone CPU: fused operators on NHWC images, with packed weights."""

from ...ir import Graph, Node, rewrite
from ...passes import canonical, decompose, has_kernel, layout, shapes, simplify
from ...passes.duplicates import merge_duplicates
from . import (
    attention,
    blocks,
    decoders,
    fusion,
    integers,
    layers,
    norms,
    packing,
    pooling,
    quantized,
    references,
)

del references  # imported for what it registers with the evaluator

_WHOLE = ("aten.linear.default", "aten.scaled_dot_product_attention.default", "aten.rms_norm.default")


class Cpu:
    name = "cpu"
    stock = False

    def lower(self, graph: Graph) -> Graph:
        graph = decompose(graph, lambda node: node.operator.name in _WHOLE or has_kernel(node))
        graph = simplify(rewrite(graph, [*canonical.RULES, *quantized.RULES]))
        graph = rewrite(graph, [*attention.RECOGNIZE, *layers.RULES, *pooling.RULES, *norms.RULES])
        graph = layout.propagate_layout(graph)
        graph = layout.propagate_layout(rewrite(graph, [*attention.READ_IN_PLACE, pooling.pool_mean]))
        graph = decoders.share_embeddings(rewrite(graph, [*fusion.RULES, *decoders.RULES]))
        graph = integers.fuse_integers(graph)
        graph = merge_duplicates(rewrite(graph, [*packing.RULES, *layers.FINISH, shapes.join_views]))
        return rewrite(graph, blocks.RULES)

    def supports(self, node: Node) -> bool:
        return has_kernel(node)
