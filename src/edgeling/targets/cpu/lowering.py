"""The steps of target cpu, in order. docs/architecture.md says what each one does."""

from ...ir import Graph, rewrite
from ...passes import canonical, decompose, has_kernel, layout, shapes, simplify
from ...passes.duplicates import merge_duplicates
from ...passes.lookups import look_up_bytes
from . import (
    attention,
    axes,
    blocks,
    columns,
    decoders,
    fusion,
    integers,
    joined_layers,
    layers,
    norms,
    packing,
    pointwise,
    pooling,
    quantized,
    recurrent,
    references,
)

del references  # imported for what it registers with the evaluator

_WHOLE = ("aten.linear.default", "aten.scaled_dot_product_attention.default", "aten.rms_norm.default", *recurrent.WHOLE)


def lower(graph: Graph) -> Graph:
    graph = recurrent.split_recurrent_layers(graph)
    graph = decompose(graph, lambda node: node.operator.name in _WHOLE or has_kernel(node))
    graph = simplify(
        rewrite(graph, [*canonical.RULES, *quantized.RULES, look_up_bytes, pointwise.broadcast_for_expansion])
    )
    graph = rewrite(
        graph, [*attention.RECOGNIZE, *layers.RULES, *pooling.RULES, *norms.RULES, *axes.RULES, *recurrent.RULES]
    )
    graph = layout.propagate_layout(graph)
    graph = layout.propagate_layout(rewrite(graph, [*attention.READ_IN_PLACE, pooling.pool_mean]))
    graph = decoders.share_embeddings(rewrite(graph, [*fusion.RULES, *decoders.RULES]))
    graph = columns.read_channels_in_place(integers.fuse_integers(graph))
    graph = merge_duplicates(rewrite(graph, [*packing.RULES, *layers.FINISH, *axes.FINISH, shapes.join_views]))
    graph = rewrite(blocks.join_blocks(graph), [*joined_layers.RULES, attention.round_before_quantization])
    return pointwise.fuse_pointwise(graph)
