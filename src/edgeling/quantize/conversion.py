"""From observers to quantize and dequantize operators, with the weights as integer constants."""

from functools import partial

import torch
from torch.fx import Graph, GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

from ..frontend.programs import add_guards
from ..frontend.pt2e import copy_preparation
from ..ir.torch_defaults import standard_defaults
from .constants import constant, drop_unused, store
from .folding import with_batch_norms_hidden
from .observers import WeightObserver
from .operators import is_frozen
from .preparation import context_of, module_at, set_state
from .tables import quantize_tables

_QUANTIZE = (
    torch.ops.quantized_decomposed.quantize_per_tensor.default,
    torch.ops.quantized_decomposed.quantize_per_channel.default,
)


def _round_balanced_weights(observed: GraphModule) -> None:
    """torchao rounds each weight to the nearest level, which leaves these as they are."""
    for node in list(observed.graph.nodes):
        observer = module_at(observed, node)
        if isinstance(observer, WeightObserver) and observer.balances_kernels:
            node.update_arg(0, store(observed, observer.rounded(constant(observed, node.args[0])), node, "balanced"))


@torch.no_grad()
@standard_defaults()
def convert_graph(prepared: GraphModule, graph: Graph) -> GraphModule:
    """Converts a graph from `select`. The prepared module stays as it is."""
    observed = GraphModule(prepared, graph)
    observed.meta["fake_mode"] = prepared.meta["fake_mode"]
    copy_preparation(prepared, observed)
    quantize_tables(observed)
    _round_balanced_weights(observed)
    # torchao's own folding would also freeze a mutable buffer that feeds a layer.
    module = with_batch_norms_hidden(partial(convert_pt2e, fold_quantize=False), observed)
    for node in list(module.graph.nodes):
        if node.target in _QUANTIZE and is_frozen(node.args[0]):
            node.replace_all_uses_with(store(module, constant(module, node), node, "levels"))
    drop_unused(module)
    context = context_of(prepared)
    set_state(module, context.state)
    if context.guards:
        add_guards(module, context.guards)
    module.meta.clear()
    return module
