"""Small heads that give a few numbers, such as a box's coordinates, stay in float.

No later layer averages their errors out, and they are too small for their size or their time to matter.
"""

import math
from typing import Any

from torch.fx import GraphModule, Node

from .operators import is_activation, name_of, shape_of
from .overrides import settings_for
from .preparation import context_of
from .recipe import Recipe

_MOST_RESULTS = 4
_MOST_SHARE = 0.01  # Of all layers' weights, for all heads together.


def _weight_count(layer: Node) -> int:
    observer: Any = layer.args[1]
    return math.prod(shape_of(observer.args[0]))


def _layer_before(layer: Node) -> Any:
    """What computes its input, apart from activations and observers."""
    source: Any = layer.args[0]
    while source.op == "call_module" or is_activation(source):
        source = source.args[0]
    return source


def small_heads(prepared: GraphModule, recipe: Recipe) -> list[str]:
    """The node names of each last linear layer with few results, and of those that lead straight to it."""
    if recipe.integer_only or not recipe.fuse:
        return []
    layers = [node for node in prepared.graph.nodes if node.name in context_of(prepared).layers]
    linear = {layer for layer in layers if name_of(layer) == "linear" and settings_for(layer, recipe) is recipe}
    before_a_layer: set[Node] = set()
    for node in reversed(prepared.graph.nodes):
        if node in before_a_layer or node.name in context_of(prepared).layers:
            before_a_layer.update(node.all_input_nodes)

    room = _MOST_SHARE * sum(map(_weight_count, layers))
    heads = []
    for layer in layers:
        if layer in linear and layer not in before_a_layer and shape_of(layer)[-1] <= _MOST_RESULTS:
            while layer in linear and _weight_count(layer) <= room:
                linear.remove(layer)
                heads.append(layer.name)
                room -= _weight_count(layer)
                layer = _layer_before(layer)
    return heads
