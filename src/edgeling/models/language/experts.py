"""A mixture of experts in operators of fixed shapes, as an implementation that transformers lets a model choose.

All experts together are one linear layer, from whose result each token takes the columns of those that it chose. So
every recipe and every target sees an ordinary layer, and target `cpu` computes only the columns that are taken.
"""

from typing import Any

from torch import Tensor
from torch.nn import functional as F
from transformers.integrations.moe import ExpertsInterface

IMPLEMENTATION = "edgeling"


def _project(experts: Any, name: str, rows: Tensor, choices: Tensor) -> Tensor:
    """[rows, choices, columns], from `rows` [rows, depth] and the experts that each has chosen, [rows, choices]."""
    weights = getattr(experts, name).mT if experts.is_transposed else getattr(experts, name)
    count, columns, _ = weights.shape
    by_expert = F.linear(rows, weights.flatten(0, 1)).unflatten(1, (count, columns))
    chosen = by_expert.gather(1, choices.unsqueeze(2).expand(-1, -1, columns))
    return chosen + getattr(experts, f"{name}_bias")[choices] if experts.has_bias else chosen


def _mix(experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    """transformers gives the arguments these names."""
    if experts.has_gate:
        hidden = experts._apply_gate(_project(experts, "gate_up_proj", hidden_states, top_k_index).flatten(0, 1))
    else:
        hidden = experts.act_fn(_project(experts, "up_proj", hidden_states, top_k_index).flatten(0, 1))
    results = _project(experts, "down_proj", hidden, top_k_index.reshape(-1, 1)).squeeze(1)
    if experts.has_post_expert_norm:
        results = experts._apply_post_expert_norm(results, top_k_index.flatten())
    return (results.view(-1, top_k_index.shape[1], results.shape[1]) * top_k_weights.unsqueeze(2)).sum(1)


ExpertsInterface.register(IMPLEMENTATION, _mix)
