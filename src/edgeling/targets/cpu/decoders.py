"""The steps between a language model's layers: gates, sums, and an embedding that a layer shares."""

import math

import torch

from ...ir import Graph, Node, Replacement, Rewriter, Value, constant, rewrite, rule
from ...ir.deferred import defer
from ...ir.patterns import ANY, Pattern, number_in, op, rule_for, tensor
from ...passes.nodes import are_floats, rebuild, viewed
from . import four_bits
from .fusion import ACTIVATIONS, activation_of
from .halves import FIRST_HALF, SECOND_HALF, which_half
from .layer import LAYER, Activation
from .weight_layout import pack_dense

_X = tensor("x")


def _near(wanted: float) -> Pattern:
    """A number as a model writes it, or as float32 holds it."""
    return ANY.where(lambda item: math.isclose(number_in(item) or 0, wanted, rel_tol=1e-6))


_GELU_FACTOR = 1 + op("aten.tanh.default", _near(math.sqrt(2 / math.pi)) * (_X + _near(0.044715) * _X**3))


@rule_for(0.5 * _X * _GELU_FACTOR)
def recognize_gelu(rewriter: Rewriter, node: Node, x: Value) -> Replacement:
    """GELU's tanh form, as GPT-2 and its descendants spell it out."""
    if x.type != node.output.type or not are_floats(x):
        return None
    return rewriter.call("aten.gelu.default", x.type, x, approximate="tanh")


def _activated(half: Pattern) -> Pattern:
    """The gate's kernel has no argument for a leaky ReLU's slope."""
    operators = [name for name, activation in ACTIVATIONS.items() if activation is not Activation.LEAKY_RELU]
    return op(operators, half.node_named("gate"), ...).node_named("activation")


@rule_for(_activated(FIRST_HALF) * SECOND_HALF | _activated(SECOND_HALF) * FIRST_HALF)
def fuse_gate(rewriter: Rewriter, node: Node, x: Value, gate: Node, activation: Node) -> Replacement:
    if not are_floats(x, node.output):
        return None
    gate_first = which_half(gate) == "first"
    return rewriter.call("edgeling.gate.default", node.output.type, x, int(activation_of(activation)), gate_first)


_GROUPED_LAYER = op(("edgeling.grouped_linear.default", four_bits.LINEAR), residual=None).node_named("layer")


@rule_for(viewed(_GROUPED_LAYER).named("result") + tensor("other"))
def fuse_grouped_sum(rewriter: Rewriter, node: Node, layer: Node, result: Value, other: Value) -> Replacement:
    if not result.type == other.type == node.output.type:
        return None
    fused = rebuild(rewriter, layer, residual=rewriter.view(other, layer.output.shape))
    return rewriter.view(fused, result.shape)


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
        if table is None or table.dtype != torch.float32 or (table.data_ptr(), (*table.shape, 1, 1)) not in tied:
            return None
        packed = constant(defer(pack_dense, table[:, :, None, None], 1, (1, 1)))
        return rewriter.call("edgeling.packed_embedding.default", node.output.type, packed, len(table), node["indices"])

    return rewrite(graph, [read_packed])


RULES = (fuse_gate, fuse_grouped_sum)
