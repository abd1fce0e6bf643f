"""From a captured model to a module with observers."""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.observer import ObserverBase
from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e

from ..errors import ExportError
from ..frontend.failures import explained
from ..frontend.fx_nodes import argument
from ..frontend.programs import fake_mode_of, guards_of
from ..ir.torch_defaults import standard_defaults
from ..ops.quantized_names import is_quantized
from .annotation import ANNOTATION, PlacementQuantizer
from .balancing import reads_an_image
from .bias_correction import MeanProbe
from .constants import constant
from .control_flow import layers_in_control_flow
from .folding import fold, with_batch_norms_hidden
from .observers import PartProbe, TokenObserver, WeightObserver
from .operators import CONCATS, STATE, channel_axis, is_float, is_frozen, is_state, layer_name, name_of, operands
from .overrides import check_overrides
from .placement import place
from .recipe import Recipe
from .recurrent import split_recurrent_layers
from .tables import choose_lookups, probe_lookups

TOKEN_OBSERVER = "token_observer"
_CONTEXT = "edgeling_quantization"


@dataclass(frozen=True)
class Context:
    """What `convert` needs to know of a prepared module. Nodes go by name, which holds in copies of the graph."""

    layers: dict[str, str]
    """The name to show for each layer that is to be quantized."""

    tables: dict[str, str]
    """Likewise for each lookup in an embedding table."""

    layers_in_control_flow: list[str]
    """The names of those that no observer can reach."""

    owners: dict[str, frozenset[str]]
    """For each observer, the layers for whose sake its tensor is quantized."""

    state: dict[str, torch.Tensor]
    """The model's own mutable buffers, which calibration must leave alone."""

    guards: torch.nn.Module | None
    """Asserts what tracing assumed about dynamic sizes. A new capture of the converted module must learn it too."""


def context_of(prepared: GraphModule) -> Context:
    context = getattr(prepared, "meta", {}).get(_CONTEXT)
    if context is None:
        raise ExportError("this module does not come from edgeling.quantize.prepare. Prepare and calibrate it first.")
    return context


def insert_observers(
    programs: Sequence[ExportedProgram], recipe: Recipe, with_recurrent_layers: bool = False, with_tables: bool = False
) -> list[GraphModule]:
    """A prepared module for each method of one model."""
    # Rounding a tensor makes a copy, which would cut it off from in-place operators: make the graphs functional first.
    with explained():
        functional = [exported.run_decompositions({}) for exported in programs]
        modules = [exported.module(check_guards=False) for exported in functional]
    changed: set[str] = set()
    for exported in functional:
        changed.update(exported.graph_signature.buffers_to_mutate.values())
        changed.update(exported.graph_signature.parameters_to_mutate.values())
    nodes = [node for module in modules for node in module.graph.nodes]
    for node in nodes:
        if node.op == "get_attr" and node.target in changed:
            node.meta[STATE] = True
    if is_quantized(node.target for node in nodes):
        raise ExportError("the model is quantized already. Export it without `quantize`.")
    check_overrides(nodes, recipe)
    for module in modules:
        module.meta["fake_mode"] = fake_mode_of(module)
        if with_recurrent_layers:
            split_recurrent_layers(module, recipe)
    return [_prepare(module, exported, recipe, with_tables) for module, exported in zip(modules, programs, strict=True)]


def _prepare(module: GraphModule, exported: ExportedProgram, recipe: Recipe, with_tables: bool) -> GraphModule:
    fold(module)  # This runs parts of the model, and so keeps the user's default dtype.
    with standard_defaults():
        return _add_observers(module, exported, recipe, with_tables)


def _add_observers(module: GraphModule, exported: ExportedProgram, recipe: Recipe, with_tables: bool) -> GraphModule:
    in_control_flow = layers_in_control_flow(module)
    placement = place(module.graph, recipe)
    lookups = choose_lookups(module, recipe, placement.layers) if with_tables else []
    axes = {layer: channel_axis(layer) for layer, settings in placement.layers.items() if _corrects(layer, settings)}
    # The other placements stand for PyTorch's and vendors' own flows, which round each weight to the nearest level.
    first_layers = set(filter(reads_an_image, axes)) if recipe.fuse and not recipe.integer_only else set()
    prepared = with_batch_norms_hidden(partial(prepare_pt2e, quantizer=PlacementQuantizer(placement, recipe)), module)

    prepared.add_module(TOKEN_OBSERVER, TokenObserver())
    for node in list(prepared.graph.nodes):
        node.meta.pop(ANNOTATION, None)
        observer = module_at(prepared, node)
        if isinstance(observer, WeightObserver):
            _observe_weight(prepared, node, observer)
            observer.balances_kernels = not first_layers.isdisjoint(node.users)
        elif name_of(node) in CONCATS and is_float(node):
            _probe_parts(prepared, node)
        elif node in axes:
            prepared.add_module(mean_probe_name(node), MeanProbe(axes[node]))
            with prepared.graph.inserting_before(node):
                prepared.graph.call_module(mean_probe_name(node), node.args[:1])
    probe_lookups(prepared, lookups)
    prepared.recompile()

    layers = {node.name: layer_name(node) for node in placement.layers}
    tables = {node.name: layer_name(node) for node in lookups}
    buffers = [str(node.target) for node in prepared.graph.find_nodes(op="get_attr") if is_state(node)]
    state = {name: operator.attrgetter(name)(prepared).detach() for name in buffers}
    prepared.meta[_CONTEXT] = Context(
        layers, tables, in_control_flow, _owners(prepared, layers), state, guards_of(exported)
    )
    set_state(prepared, state)
    return prepared


def set_state(module: GraphModule, state: dict[str, torch.Tensor], copy: bool = True) -> None:
    """With `copy`, running the module changes no other."""
    for name, value in state.items():
        path, _, attribute = name.rpartition(".")
        owner = module.get_submodule(path)
        delattr(owner, attribute)
        owner.register_buffer(attribute, value.clone() if copy else value)


def module_at(module: GraphModule, node: object) -> torch.nn.Module | None:
    return module.get_submodule(str(node.target)) if isinstance(node, Node) and node.op == "call_module" else None


def mean_probe_name(layer: Node) -> str:
    return f"{layer.name}_mean"


def _corrects(layer: Node, settings: Recipe) -> bool:
    """A dynamic recipe gives the same program with calibration data as without."""
    bias = argument(layer, "bias")
    return settings.bias_correction and not settings.activations.dynamic and (bias is None or is_frozen(bias))


def _observe_weight(prepared: GraphModule, node: Node, observer: WeightObserver) -> None:
    weight = constant(prepared, node.args[0]).detach()
    if not weight.isfinite().all():
        name = layer_name(next(iter(node.users)))
        raise ExportError(f"the weights of {name} hold NaN or infinity. Correct them, or keep that layer in float.")
    observer.estimator(weight)


def _probe_parts(prepared: GraphModule, concat: Node) -> None:
    for index, part in enumerate(dict.fromkeys(operands(concat))):
        name = f"{concat.name}_part_{index}"
        prepared.add_module(name, PartProbe())
        with prepared.graph.inserting_before(concat):
            concat.replace_input_with(part, prepared.graph.call_module(name, (part,)))


def _owners(prepared: GraphModule, layers: dict[str, str]) -> dict[str, frozenset[str]]:
    """The nearest layers after each observer, or else, past the last layer, the nearest before it."""

    def nearest(order: list[Node], neighbours: Callable[[Node], Collection[Node]]) -> dict[Node, frozenset[str]]:
        found: dict[Node, frozenset[str]] = {}
        for node in order:
            around = neighbours(node)
            direct = frozenset(other.name for other in around if other.name in layers)
            found[node] = direct or frozenset().union(*(found[other] for other in around))
        return found

    nodes = list(prepared.graph.nodes)
    after = nearest(nodes[::-1], lambda node: node.users)
    before = nearest(nodes, lambda node: node.all_input_nodes)
    observed = [node for node in nodes if isinstance(module_at(prepared, node), ObserverBase)]
    return {node.name: after[node] or before[node] for node in observed}
