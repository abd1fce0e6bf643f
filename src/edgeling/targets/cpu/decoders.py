"""The steps between a language model's layers: rotary positions, gates, sums, and an embedding that a layer shares."""

import torch

from ...ir import Graph, Node, Replacement, Rewriter, Value, constant, rewrite, rule
from ...passes.nodes import ADD, MUL, SLICE, VIEW, are_floats, first_input, producer_behind, rebuild
from .attention import among_more_heads
from .fusion import activation_of
from .layer import LAYER, Activation
from .weight_layout import pack_dense


def _half(part: Value) -> tuple[Value, int] | None:
    """The tensor whose rows this is half of, and 0 for their first half or 1 for the second."""
    cut = part.produced_by(SLICE)
    if cut is None or cut["step"] != 1 or cut["dim"] % part.rank != part.rank - 1:
        return None
    size, start = part.shape[-1], cut["start"] or 0
    if not isinstance(size, int) or not isinstance(start, int) or cut["self"].shape[-1] != 2 * size:
        return None
    return (cut["self"], start != 0) if start in (0, size, -size) else None


def _factor_orders(product: Value) -> list[tuple[Value, Value]]:
    node = product.produced_by(MUL[0])
    if node is None or not all(isinstance(node[name], Value) for name in ("self", "other")):
        return []
    return [(node["self"], node["other"]), (node["other"], node["self"])]


def _unturned(turned: Value) -> Value | None:
    """x, from cat(-x[..., half:], x[..., :half])."""
    join = turned.produced_by("aten.cat.default")
    if join is None or len(join["tensors"]) != 2 or join["dim"] % turned.rank != turned.rank - 1:
        return None
    negation = join["tensors"][0].produced_by("aten.neg.default")
    second, first = negation and _half(negation["self"]), _half(join["tensors"][1])
    return first[0] if first and second and (first[1], second[1]) == (0, 1) and first[0] is second[0] else None


@rule(ADD[0])
def fuse_rotation(rewriter: Rewriter, node: Node) -> Replacement:
    """x * cos + cat(-x[..., half:], x[..., :half]) * sin, where x is [batch][tokens][heads][features]."""
    if node["alpha"] != 1 or node.output.rank != 4 or not isinstance(node["other"], Value):
        return None
    batch, tokens, heads, features = node.output.shape
    shapes = [(size, tokens, 1, features) for size in (1, batch)]
    for plain, crossed in ((node["self"], node["other"]), (node["other"], node["self"])):
        for turned, sin in _factor_orders(crossed):
            source = _unturned(turned)
            cos = next((other for own, other in _factor_orders(plain) if own is source), None)
            if source and cos and source.type == node.output.type and cos.shape == sin.shape and cos.shape in shapes:
                if not isinstance(heads, int) or not are_floats(source, cos, sin):
                    return None
                angles = (rewriter.view(value, (value.shape[0], tokens, features)) for value in (cos, sin))
                operands = (*among_more_heads(rewriter, source), heads, *angles)
                return rewriter.call("edgeling.rotate_halves.default", source.type, *operands)
    return None


@rule(MUL[0])
def fuse_gate(rewriter: Rewriter, node: Node) -> Replacement:
    """One half of each row, activated, times the other half."""
    for activated, other in _factor_orders(node.output) if are_floats(node.output) else ():
        function = activated.producer and activation_of(activated.producer)
        if activated.producer is None or function in (None, Activation.LEAKY_RELU):
            continue
        gate, passed = _half(first_input(activated.producer)), _half(other)
        if gate and passed and gate[0] is passed[0] and gate[1] != passed[1] and are_floats(gate[0]):
            return rewriter.call("edgeling.gate.default", node.output.type, gate[0], int(function or 0), not gate[1])
    return None


@rule(ADD[0])
def fuse_grouped_sum(rewriter: Rewriter, node: Node) -> Replacement:
    for source, other in ((node["self"], node["other"]), (node["other"], node["self"])) if node["alpha"] == 1 else ():
        layer, _ = producer_behind(rewriter, source, [VIEW])
        alike = layer and isinstance(other, Value) and source.type == other.type == node.output.type
        if layer and alike and layer.operator.name == "edgeling.grouped_linear.default" and layer["residual"] is None:
            fused = rebuild(rewriter, layer, residual=rewriter.view(other, layer.output.shape))
            return rewriter.view(fused, node.output.shape)
    return None


def share_embeddings(graph: Graph) -> Graph:
    """A table that is also a float layer's weights is read in their packed form, which the file then holds once."""
    layers = [node["layer"] for node in graph.walk() if node.operator is LAYER]
    tied = {
        (layer.weights.data_ptr(), layer.weights.shape)
        for layer in layers
        if layer.is_linear and layer.weights.dtype == torch.float32 and bool((layer.scales == 1).all())
    }

    @rule("aten.embedding.default")
    def read_packed(rewriter: Rewriter, node: Node) -> Replacement:
        table = node["weight"].data
        if table is None or (table.data_ptr(), (*table.shape, 1, 1)) not in tied:
            return None
        packed = constant(pack_dense(table[:, :, None, None], 1, (1, 1)))
        return rewriter.call("edgeling.packed_embedding.default", node.output.type, packed, len(table), node["indices"])

    return rewrite(graph, [read_packed])


RULES = (fuse_rotation, fuse_gate, fuse_grouped_sum)
