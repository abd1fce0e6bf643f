"""Computing only the experts that each row has chosen."""

from ...ir import Node, Replacement, Rewriter, Value
from ...ir.patterns import op, rule_for
from ...ops import DType
from ...passes.experts import chosen_from
from .layer import Activation
from .weight_layout import PANEL

EXPERT_LINEAR = "edgeling.expert_linear.default"


def _only_multiplies(layer: Node) -> bool:
    _, low, high = layer["parameters"]
    is_unbounded = (low, high) == (-float("inf"), float("inf"))
    return layer["activation"] == Activation.CLAMP and is_unbounded and not layer["bias"].data.any()


_FLOAT_LAYER = op("edgeling.linear.default", ..., residual=None).where_node(_only_multiplies)
_GROUPED_LAYER = op("edgeling.grouped_linear.default", ..., residual=None, bias=None)


@rule_for(chosen_from((_FLOAT_LAYER | _GROUPED_LAYER).used_once().node_named("layer")))
def compute_chosen_experts(
    rewriter: Rewriter, node: Node, layer: Node, by_expert: Value, choices: Value
) -> Replacement:
    """The weights stay as they were packed, since each expert's columns fill whole panels."""
    rows, experts, columns = by_expert.shape
    if not (isinstance(experts, int) and isinstance(columns, int)) or columns % PANEL or choices.dtype != DType.int64:
        return None
    takes_whole_experts = node.output.shape == (rows, choices.shape[1], columns)
    if layer.output.shape[-1] != experts * columns or not takes_whole_experts or not rewriter.has_one_use(by_expert):
        return None
    source = rewriter.view(layer["input"], (rows, layer["input"].shape[-1]))
    weights = layer["weight"], layer.arguments.get("factors")
    chosen = rewriter.view(choices, choices.shape[:2])
    return rewriter.call(EXPERT_LINEAR, node.output.type, source, chosen, *weights, experts, columns)
