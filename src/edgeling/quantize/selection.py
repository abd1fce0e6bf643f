"""Settles, after calibration, which observers of a prepared module become quantization."""

import copy
from collections import Counter
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torchao.quantization.pt2e import DerivedObserverOrFakeQuantize

from ..errors import ExportError
from .folding import constant
from .observers import ActivationObserver, PartProbe, TokenObserver, WeightObserver
from .operators import CONCATS, SPLITS, argument, keeps_values, name_of, operands
from .preparation import TOKEN_OBSERVER, context_of, mean_probe_name, module_at

# Beyond this ratio between its parts, a concatenation leaves the smallest part under 16 of its 256 levels.
_CONCAT_RANGE_RATIO = 16


def select(prepared: GraphModule, keep_float: Collection[str] = ()) -> Graph:
    """A copy of the graph in which each remaining observer is to be converted. Layers go by node name."""
    context, graph = context_of(prepared), copy.deepcopy(prepared.graph)
    observed = [node for node in graph.nodes if isinstance(module_at(prepared, node), ActivationObserver)]
    _check_calibration([module_at(prepared, node) for node in observed])
    unfit = {node for node in observed if module_at(prepared, node).unbounded}  # type: ignore[union-attr]
    unfit |= _after_uneven_concats(prepared, graph)

    static, per_token = set(), {}  # type: set[str], dict[Node, Node]
    for layer in [node for node in graph.nodes if node.name in context.layers]:
        source: Any = layer.args[0]
        observer = module_at(prepared, source)
        if layer.name in keep_float or source in unfit:
            layer.args = tuple(_unobserved(prepared, value) for value in layer.args)
        elif name_of(layer) == "linear" and isinstance(observer, ActivationObserver) and observer.prefers_dynamic():
            if source not in per_token:
                with graph.inserting_before(source):
                    per_token[source] = graph.call_module(TOKEN_OBSERVER, source.args)
            layer.update_arg(0, per_token[source])
            _leave_bias_float(prepared, layer)
        else:
            static.add(layer.name)
            _correct_bias(prepared, layer)  # Not where tokens differ widely: the largest would decide the mean.
            if _bias_overflows(prepared, argument(layer, "bias")):
                _leave_bias_float(prepared, layer)

    for node in reversed(graph.nodes):
        module, owners = module_at(prepared, node), context.owners.get(node.name)
        unwanted = isinstance(module, ActivationObserver) and owners and not owners & static
        if module is not None and (unwanted or node in unfit or not node.users or isinstance(module, PartProbe)):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
    _share_concat_scales(prepared, graph)
    return graph


def quantized_layers(prepared: GraphModule, graph: Graph) -> list[Node]:
    layers = (node for node in graph.nodes if node.name in context_of(prepared).layers)
    return [node for node in layers if isinstance(module_at(prepared, node.args[1]), WeightObserver)]


def is_dynamic(prepared: GraphModule, layer: Node) -> bool:
    return isinstance(module_at(prepared, layer.args[0]), TokenObserver)


def _check_calibration(observers: list[Any]) -> None:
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
    probe, given = getattr(prepared, mean_probe_name(layer), None), argument(layer, "bias")
    original = _unobserved(prepared, given)
    if probe and (bias := probe.corrected_bias(prepared, layer, layer.args[1], original)) is not None:
        prepared.register_buffer(name := f"{layer.name}_corrected_bias", bias)
        with layer.graph.inserting_before(layer if given is original else given):
            corrected = layer.graph.get_attr(name)
        if given is original:
            layer.args = (*layer.args[:2], corrected, *layer.args[3:])
        else:
            given.args = (corrected,)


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


def _share_concat_scales(prepared: GraphModule, graph: Graph) -> None:
    """A part that only feeds a concatenation is rounded once, to the result's scale, and then merely copied."""
    uses = Counter(module_at(prepared, node) for node in graph.nodes)
    for node in graph.nodes:
        if name_of(node) in CONCATS and len(node.users) == 1:
            (result,) = node.users
            for part in operands(node) if isinstance(module_at(prepared, result), ActivationObserver) else ():
                observer = module_at(prepared, part)
                if isinstance(observer, ActivationObserver) and uses[observer] == len(part.users) == 1:
                    part.target = result.target
