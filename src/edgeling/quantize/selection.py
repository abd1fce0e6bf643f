"""Settles, after calibration, which observers of a prepared module become quantization."""

import copy
import warnings
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torchao.quantization.pt2e import DerivedObserverOrFakeQuantize

from ..errors import ExportError
from ..frontend.fx_nodes import argument
from ..frontend.recurrence import RECURRENCE
from ..ir.torch_defaults import standard_defaults
from .concatenations import share_concat_scales
from .constants import constant
from .observers import ActivationObserver, PartProbe, TokenObserver, WeightObserver
from .operators import CONCATS, SPLITS, keeps_values, name_of, operands
from .preparation import TOKEN_OBSERVER, context_of, mean_probe_name, module_at
from .reach import unreached_observers
from .recurrent import round_state
from .tables import TABLE_PROBE

# Beyond this ratio between its parts, a concatenation leaves the smallest part under 16 of its 256 levels.
_CONCAT_RANGE_RATIO = 16


@standard_defaults()
def select(prepared: GraphModule, keep_float: Collection[str] = ()) -> Graph:
    """A copy of the graph in which each remaining observer is to be converted. Layers and tables go by node name."""
    context_of(prepared)  # It refuses a module that was not prepared.
    graph = copy.deepcopy(prepared.graph)
    observers = _activation_observers(prepared, graph)
    _check_calibration(observers.values())
    unfit = {node for node, observer in observers.items() if observer.unbounded}
    unfit |= _after_uneven_concats(prepared, graph)
    unfit |= unreached_observers(graph, observers)
    static_layers = _settle_layers(prepared, graph, keep_float, unfit)
    _remove_needless_observers(prepared, graph, static_layers, unfit)
    for probe in graph.find_nodes(op="call_module", target=TABLE_PROBE):
        if probe.args[0].name in keep_float:
            probe.replace_all_uses_with(probe.args[0])
            graph.erase_node(probe)
    share_concat_scales(prepared, graph)
    return graph


def unreached_layers(prepared: GraphModule) -> list[str]:
    """The names to show of the layers that stay in float because calibration told nothing of their inputs."""
    graph, names = prepared.graph, context_of(prepared).layers
    unreached = unreached_observers(graph, _activation_observers(prepared, graph))
    layers = [node for node in graph.nodes if node.name in names and node.args[0] in unreached]
    return list(dict.fromkeys(names[layer.name] for layer in layers))


def warn_of_unreached(layers: list[str]) -> None:
    if layers:
        warnings.warn(
            f"calibration never reached these layers, or gave them only zeros, so they stay in float: "
            f"{', '.join(layers)}. To quantize them, add samples that use them.",
            stacklevel=3,
        )


def _activation_observers(prepared: GraphModule, graph: Graph) -> dict[Node, ActivationObserver]:
    modules = {node: module_at(prepared, node) for node in graph.nodes}
    return {node: module for node, module in modules.items() if isinstance(module, ActivationObserver)}


def _settle_layers(prepared: GraphModule, graph: Graph, keep_float: Collection[str], unfit: set[Node]) -> set[str]:
    """Leaves each layer in float, gives it a scale per token, or quantizes it statically. Returns the last kind."""
    static_layers = set()
    per_token: dict[Node, Node] = {}
    for layer in [node for node in graph.nodes if node.name in context_of(prepared).layers]:
        source: Any = layer.args[0]
        observer = module_at(prepared, source)
        if layer.name in keep_float or source in unfit:
            layer.args = tuple(_unobserved(prepared, value) for value in layer.args)
        elif layer.target is RECURRENCE:
            round_state(layer)
        elif name_of(layer) == "linear" and isinstance(observer, ActivationObserver) and observer.prefers_dynamic():
            if source not in per_token:
                with graph.inserting_before(source):
                    per_token[source] = graph.call_module(TOKEN_OBSERVER, source.args)
            layer.update_arg(0, per_token[source])
            # Its bias is not corrected: these tokens differ widely, and the largest would decide the mean.
            _leave_bias_float(prepared, layer)
        else:
            static_layers.add(layer.name)
            _correct_bias(prepared, layer)
            if _bias_overflows(prepared, argument(layer, "bias")):
                _leave_bias_float(prepared, layer)
    return static_layers


def _remove_needless_observers(prepared: GraphModule, graph: Graph, static_layers: set[str], unfit: set[Node]) -> None:
    """Also the probes, which have done their work."""
    for node in reversed(graph.nodes):
        module = module_at(prepared, node)
        if module is None:
            continue
        owners = context_of(prepared).owners.get(node.name)
        serves_no_layer = isinstance(module, ActivationObserver) and owners and owners.isdisjoint(static_layers)
        if serves_no_layer or node in unfit or not node.users or isinstance(module, PartProbe):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)


def quantized_layers(prepared: GraphModule, graph: Graph) -> list[Node]:
    layers = (node for node in graph.nodes if node.name in context_of(prepared).layers)
    return [node for node in layers if isinstance(module_at(prepared, node.args[1]), WeightObserver)]


def is_dynamic(prepared: GraphModule, layer: Node) -> bool:
    return layer.target is RECURRENCE or isinstance(module_at(prepared, layer.args[0]), TokenObserver)


def _check_calibration(observers: Collection[ActivationObserver]) -> None:
    if not all(observer.seen for observer in observers):
        raise ExportError("the prepared module has seen no data. Call it on some real inputs before you convert it.")
    if any(observer.saw_nan for observer in observers):
        raise ExportError(
            "the model's tensors held NaN during calibration. Remove the samples that hold or cause NaN or infinity, "
            "and calibrate anew."
        )


def _after_uneven_concats(prepared: GraphModule, graph: Graph) -> set[Node]:
    """The observers of tensors that join very different ranges, such as boxes and scores."""
    pending = []
    for node in graph.nodes:
        probes = [module_at(prepared, part) for part in operands(node)] if name_of(node) in CONCATS else []
        peaks = [probe.peak for probe in probes if isinstance(probe, PartProbe) and probe.peak > 0]
        if peaks and max(peaks) > _CONCAT_RANGE_RATIO * min(peaks):
            pending.append(node)
    reached: set[Node] = set()
    while pending:
        for user in pending.pop().users:
            passes_on = user.op == "call_module" or name_of(user) in CONCATS | SPLITS or keeps_values(user)
            if passes_on and user not in reached:
                reached.add(user)
                pending.append(user)
    return {node for node in reached if node.op == "call_module"}


def _unobserved(prepared: GraphModule, value: Any) -> Any:
    return value.args[0] if module_at(prepared, value) is not None else value


def _correct_bias(prepared: GraphModule, layer: Node) -> None:
    probe = getattr(prepared, mean_probe_name(layer), None)
    if probe is None:
        return
    given = argument(layer, "bias")
    is_observed = module_at(prepared, given) is not None  # As an int32 bias is.
    bias = probe.corrected_bias(prepared, layer, layer.args[1], _unobserved(prepared, given))
    if bias is None:
        return
    name = f"{layer.name}_corrected_bias"
    prepared.register_buffer(name, bias)
    with layer.graph.inserting_before(given if is_observed else layer):
        corrected = layer.graph.get_attr(name)
    if is_observed:
        given.args = (corrected,)
    else:
        layer.args = (*layer.args[:2], corrected, *layer.args[3:])


def _leave_bias_float(prepared: GraphModule, layer: Node) -> None:
    if len(layer.args) > 2:
        layer.update_arg(2, _unobserved(prepared, layer.args[2]))


def _bias_overflows(prepared: GraphModule, bias: Any) -> bool:
    """A channel whose weights are nearly zero has so fine a scale that its bias may not fit."""
    observer = module_at(prepared, bias)
    if not isinstance(observer, DerivedObserverOrFakeQuantize):
        return False
    levels = constant(prepared, bias.args[0]).abs() / observer.calculate_qparams()[0]
    return bool((levels > torch.iinfo(torch.int32).max // 2).any())
