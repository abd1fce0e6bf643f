"""The recipe `fp16`: packed weights are stored as float16, in the same order. All other tensors stay as they are."""

import functools
import logging
from typing import Any

import torch

from ...ir import Graph, Node, Replacement, Rewriter, Value, constant, rewrite, rule
from ...ir.deferred import defer
from ...ops import DType
from .weight_layout import pack_dense

log = logging.getLogger(__name__)

_LAYERS = ("edgeling.conv2d.default", "edgeling.linear.default", "edgeling.joined_layer.default")
_PACKED_EMBEDDING = "edgeling.packed_embedding.default"

# Narrower layers and groups have kernels of their own, for float32. Their weights are few, as depthwise ones are.
_LEAST_COLUMNS = 5
# Ordinary weights keep about 73 dB. Those that keep less than 60 lie too near zero for float16.
_MOST_RELATIVE_ERROR = 1e-3
_ELEMENTS_AT_ONCE = 1 << 22


def _fits(weights: torch.Tensor, halves: torch.Tensor) -> bool:
    """False too where a weight overflows, or was not finite."""
    signal = error = 0.0
    for exact, rounded in zip(*(each.flatten().split(_ELEMENTS_AT_ONCE) for each in (weights, halves)), strict=True):
        signal += float(exact.double().square().sum())
        error += float((exact - rounded).double().square().sum())
    return error <= signal * _MOST_RELATIVE_ERROR**2 < float("inf")


def halve_weights(graph: Graph) -> Graph:
    @functools.cache
    def rounded(weight: Value) -> Value | None:
        halves = defer(torch.Tensor.half, weight.data)
        return constant(halves) if _fits(weight.data, halves) else None  # type: ignore[arg-type]

    def halved(node: Node, weight: Value, columns: int = _LEAST_COLUMNS) -> Value:
        """Packed dense weights are [groups][panels][words][16]."""
        if weight.data is None or weight.dtype != DType.float32 or weight.rank != 4 or columns < _LEAST_COLUMNS:
            return weight
        if (result := rounded(weight)) is None:
            log.info(f"The weights of {node.origin} stay in float32, as float16 cannot hold them.")
        return result or weight

    def with_arguments(rewriter: Rewriter, node: Node, **changed: Any) -> Replacement:
        if all(node[name] == argument for name, argument in changed.items()):
            return None
        types = [output.type for output in node.outputs]
        return rewriter.add(node.operator, types, node.arguments | changed).outputs

    @rule(*_LAYERS)
    def halve_layer(rewriter: Rewriter, node: Node) -> Replacement:
        columns = node["bias"].shape[0] // node.arguments.get("groups", 1)
        return with_arguments(rewriter, node, weight=halved(node, node["weight"], columns))

    @rule("edgeling.inverted_residual.default")
    def halve_block(rewriter: Rewriter, node: Node) -> Replacement:
        layers = zip(node["weights"], node["biases"], strict=True)
        weights = type(node["weights"])(halved(node, weight, bias.shape[0]) for weight, bias in layers)
        return with_arguments(rewriter, node, weights=weights)

    @rule("edgeling.recurrence.default", "edgeling.expert_linear.default", _PACKED_EMBEDDING)
    def halve_other_packed(rewriter: Rewriter, node: Node) -> Replacement:
        return with_arguments(rewriter, node, weight=halved(node, node["weight"]))

    @rule("aten.embedding.default")
    def halve_table(rewriter: Rewriter, node: Node) -> Replacement:
        table = node["weight"].data
        if table is None or table.dtype != torch.float32 or not table.numel():
            return None
        packed = halved(node, constant(defer(pack_dense, table[:, :, None, None], 1, (1, 1))))
        if packed.dtype != DType.float16:
            return None
        return rewriter.call(_PACKED_EMBEDDING, node.output.type, packed, len(table), node["indices"])

    return rewrite(graph, [halve_layer, halve_block, halve_other_packed, halve_table])
