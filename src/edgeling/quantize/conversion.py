"""From observers to quantize and dequantize operators, with the weights as integer constants."""

import torch
from torch.fx import Graph, GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

from edgeling.quantize.folding import constant, drop_unused, store
from edgeling.quantize.operators import is_frozen
from edgeling.quantize.preparation import context_of, set_state

_QUANTIZE = (
    torch.ops.quantized_decomposed.quantize_per_tensor.default,
    torch.ops.quantized_decomposed.quantize_per_channel.default,
)
_KEPT_META = ("fake_mode", "_observed_graph_module_attrs")


@torch.no_grad()
def convert_graph(prepared: GraphModule, graph: Graph) -> GraphModule:
    """Converts a graph from `select`. The prepared module stays as it is."""
    observed = GraphModule(prepared, graph)
    observed.meta.update({key: prepared.meta[key] for key in _KEPT_META})
    # torchao's own folding would also freeze a mutable buffer that feeds a layer.
    module = convert_pt2e(observed, fold_quantize=False)
    for node in list(module.graph.nodes):
        if node.target in _QUANTIZE and is_frozen(node.args[0]):
            node.replace_all_uses_with(store(module, constant(module, node), node, "levels"))
    drop_unused(module)
    set_state(module, context_of(prepared).state)
    module.meta.clear()
    return module
