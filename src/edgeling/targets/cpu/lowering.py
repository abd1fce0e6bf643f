"""The steps of target cpu, in order. docs/architecture.md says what each one does."""

from ...ir import Graph, rewrite
from ...passes import canonical, decompose, has_kernel, layout, shapes, simplify
from ...passes.attention import restore_attention
from ...passes.duplicates import merge_duplicates
from ...passes.edge_padding import restore_edge_padding
from ...passes.joined_linears import join_linears
from ...passes.lookups import look_up_bytes
from ...passes.pixel_shuffle import restore_pixel_shuffle
from ...passes.unrolled import restore_recurrences
from . import (
    attention,
    axes,
    blocks,
    cached_attention,
    columns,
    decoders,
    experts,
    four_bits,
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
    rotations,
)

del references  # imported for what it registers with the evaluator

_WHOLE = ("aten.linear.default", "aten.scaled_dot_product_attention.default", "aten.rms_norm.default", *recurrent.WHOLE)


def lower(graph: Graph) -> Graph:
    graph = restore_recurrences(join_linears({"method": graph})["method"])
    graph = recurrent.split_recurrent_layers(graph)
    graph = decompose(graph, lambda node: node.operator.name in _WHOLE or has_kernel(node))
    graph = rewrite(graph, [four_bits.keep_four_bits, restore_attention, restore_edge_padding, restore_pixel_shuffle])
    forms = [*canonical.RULES, layers.sequence_for_column, pointwise.broadcast_for_expansion]
    graph = simplify(rewrite(graph, [*forms, *quantized.RULES, look_up_bytes]))
    recognizers = [*attention.RECOGNIZE, *rotations.RECOGNIZE, decoders.recognize_gelu]
    graph = rewrite(graph, [*recognizers, *layers.RULES, *pooling.RULES, *norms.RULES, *axes.RULES, *recurrent.RULES])
    graph = cached_attention.read_caches_in_place(layout.propagate_layout(graph))
    graph = layout.propagate_layout(
        rewrite(graph, [*attention.READ_IN_PLACE, rotations.normalize_before_permutation, pooling.pool_mean])
    )
    graph = decoders.share_embeddings(rewrite(graph, [*fusion.RULES, *decoders.RULES, rotations.rotate_in_place]))
    graph = columns.read_channels_in_place(integers.fuse_integers(graph))
    graph = merge_duplicates(rewrite(graph, [*packing.RULES, *layers.FINISH, *axes.FINISH, shapes.join_views]))
    graph = rewrite(
        blocks.join_blocks(graph),
        [*joined_layers.RULES, attention.round_before_quantization, experts.compute_chosen_experts],
    )
    return pointwise.fuse_pointwise(graph)
