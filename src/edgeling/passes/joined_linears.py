"""Joining the linear layers of a decoder that read the same input: queries, keys and values, and a gate's two halves.

A decoder mostly runs on one token, where each layer costs a start of the threads and a rounding of its input.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from ..ir import Graph, Node, Replacement, Rewriter, TensorType, Value, constant, rewrite, rule
from ..ir.deferred import defer
from ..ir.patterns import op, tensor
from .caches import writes_a_cache
from .nodes import VIEW, are_floats, slice_of

_LINEAR = "aten.linear.default"
_ACTIVATIONS = ("aten.silu.default", "aten.gelu.default", "aten.sigmoid.default")
_LAYER = op(_LINEAR, tensor("x"), ...)
_GATED = op(_ACTIVATIONS, _LAYER.node_named("gate"), ...) * _LAYER.node_named("up")

_Group = tuple[Node, ...]


def _has_constant_weights(layer: Node) -> bool:
    constants = [value for value in (layer["weight"], layer["bias"]) if value is not None]
    return all(value.data is not None for value in constants) and are_floats(*constants) and layer["weight"].rank == 2


def _siblings(graph: Graph) -> Iterator[_Group]:
    """The two layers of each gate, and the layers of one input whose results are cut into heads."""
    projections: defaultdict[Value, dict[Node, None]] = defaultdict(dict)
    for node in graph.nodes:
        if node.operator.name == VIEW and node.output.rank == 4 and (layer := node["self"].produced_by(_LINEAR)):
            projections[layer["input"]][layer] = None
        elif node.outputs and (gated := _GATED.match(node.outputs[0])):
            yield gated.gate, gated.up
    yield from (tuple(layers) for layers in projections.values() if len(layers) > 1)


def _identity(layer: Node) -> Any:
    """The same for the layers of two methods that share their weights."""
    values = (layer["weight"], layer["bias"])
    return tuple(value and (value.data.data_ptr(), value.shape) for value in values)


def _joined_constants(group: _Group) -> tuple[Value, Value | None]:
    weight = constant(defer(torch.cat, [layer["weight"].data for layer in group]), group[0]["weight"].name)
    if all(layer["bias"] is None for layer in group):
        return weight, None
    columns = [layer["weight"].shape[0] for layer in group]
    biases = [
        layer["bias"].data.expand(count) if layer["bias"] else torch.zeros(count, dtype=torch.float32)
        for layer, count in zip(group, columns, strict=True)
    ]
    return weight, constant(torch.cat(biases))


def _joinable_groups(graph: Graph, stays_apart: Callable[[Node], bool]) -> list[_Group]:
    """Weights that have a second use, as tied ones do, stay as they are, or the file would hold them twice."""
    uses = Counter(value.data.data_ptr() for node in graph.walk() for value in node.inputs if value.data is not None)

    def can_join(layer: Node) -> bool:
        return _has_constant_weights(layer) and uses[layer["weight"].data.data_ptr()] == 1 and not stays_apart(layer)

    groups = list(_siblings(graph))
    memberships = Counter(itertools.chain(*groups))
    return [group for group in groups if all(memberships[layer] == 1 and can_join(layer) for layer in group)]


def _join(graph: Graph, groups: list[_Group], constants: dict[Any, tuple[Value, Value | None]]) -> Graph:
    # The rewriter works on copies of the nodes, so a layer is known by its weights.
    group_of = {layer["weight"]: group for group in groups for layer in group}
    results: dict[_Group, Value] = {}

    @rule(_LINEAR)
    def cut_from_joined(rewriter: Rewriter, node: Node) -> Replacement:
        if (group := group_of.get(node["weight"])) is None:
            return None
        weights = [layer["weight"] for layer in group]
        if group not in results:
            key = tuple(map(_identity, group))
            if key not in constants:
                constants[key] = _joined_constants(group)
            weight, bias = constants[key]
            joined = TensorType(node.output.dtype, (*node.output.shape[:-1], weight.shape[0]))
            rewriter.origins = tuple(origin for layer in group for origin in layer.origins)
            results[group] = rewriter.call(_LINEAR, joined, node["input"], weight, bias)
            rewriter.origins = node.origins
        start = sum(weight.shape[0] for weight in weights[: weights.index(node["weight"])])
        return slice_of(rewriter, results[group], node.output.rank - 1, start, node["weight"].shape[0])

    return rewrite(graph, [cut_from_joined])


def join_linears(
    graphs: Mapping[str, Graph], stays_apart: Callable[[Node], bool] = lambda _: False
) -> dict[str, Graph]:
    """Only the methods that write to a cache are changed. Where they shared weights, they share the joined ones."""
    constants: dict[Any, tuple[Value, Value | None]] = {}
    groups = {name: _joinable_groups(graph, stays_apart) for name, graph in graphs.items() if writes_a_cache(graph)}
    return {
        name: _join(graph, groups[name], constants) if groups.get(name) else graph for name, graph in graphs.items()
    }
