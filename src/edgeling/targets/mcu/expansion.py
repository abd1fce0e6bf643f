"""Attention and recurrent layers as their parts, so that the quantizer gives each part a scale."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.export import ExportedProgram

from ...frontend.capture import explained
from ...frontend.recurrent import CELLS, STAND_INS, STEPS

MOST_STEPS = 64
"""A recurrent layer is unrolled, and every step takes some RAM. A longer one stays a loop, in float."""


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (each.repeat_interleave(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        scores = torch.where(attn_mask, scores, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    return scores.softmax(-1) @ value


def _product_and_sum(addend: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    product = a @ b if alpha == 1 else a @ b * alpha
    return product if beta == 0 else product + (addend if beta == 1 else addend * beta)


def _cell(name: str, x: Tensor, state: Any, weight: Tensor, state_weight: Tensor, *biases: Tensor | None) -> Any:
    bias, state_bias, *_ = (*biases, None, None)
    states = [state] if isinstance(state, Tensor) else state
    new = STEPS[f"aten.{name}.input"](F.linear(x, weight, bias), *states, state_weight, state_bias, None)
    return new if len(new) > 1 else new[0]


def _layer(name: str, x: Tensor, state: Any, weights: Sequence[Tensor], biased: bool, layers: int, *rest: Any) -> Any:
    *_, bidirectional, batch_first = rest
    initial, count = [state] if isinstance(state, Tensor) else state, len(weights) // layers // (1 + bidirectional)
    finals: list[Sequence[Tensor]] = []
    for _ in range(layers):
        outputs = []
        for direction in (1, -1)[: 1 + bidirectional]:
            weight, state_weight, *more = weights[len(finals) * count :][:count]
            bias, state_bias, projection, *_ = (*more, None) if biased else (None, None, *more, None)
            states: Sequence[Tensor] = [each[len(finals)] for each in initial]
            steps = []
            for row in F.linear(x, weight, bias).unbind(int(batch_first))[::direction]:
                states = STEPS[f"aten.{name}.input"](row, *states, state_weight, state_bias, projection)
                steps.append(states[0])
            finals.append(states)
            outputs.append(_stack(steps[::direction], int(batch_first)))
        x = torch.cat(outputs, 2) if bidirectional else outputs[0]
    return x, *(_stack(each, 0) for each in zip(*finals, strict=True))


def _stack(parts: Sequence[Tensor], dim: int) -> Tensor:
    return torch.stack(list(parts), dim) if len(parts) > 1 else parts[0].unsqueeze(dim)


_EXPANSIONS: dict[Any, Any] = {
    torch.ops.aten.scaled_dot_product_attention.default: _attention,
    torch.ops.aten.baddbmm.default: _product_and_sum,
    torch.ops.aten.einsum.default: None,  # PyTorch's own
    **{getattr(torch.ops.aten, f"{name}_cell").default: functools.partial(_cell, name) for name in CELLS},
    **{stand_in: functools.partial(_layer, stand_in._opname) for stand_in in STAND_INS},
}


def _can_expand(node: torch.fx.Node) -> bool:
    arguments: Any = node.args
    if node.target in STAND_INS:
        length = arguments[0].meta["val"].shape[int(arguments[8])]
        return isinstance(length, int) and length <= MOST_STEPS and not (arguments[5] and arguments[6])
    return "attention" not in str(node.target) or not (*arguments, 0, 0)[4]


def expand(exported: ExportedProgram) -> ExportedProgram:
    """An operator is expanded in all its calls or in none."""
    calls = [node for node in exported.graph.nodes if node.op == "call_function" and node.target in _EXPANSIONS]
    chosen = {node.target for node in calls} - {node.target for node in calls if not _can_expand(node)}
    if not chosen:
        return exported
    table = {target: _EXPANSIONS[target] or torch.export.default_decompositions()[target] for target in chosen}
    with explained():
        expanded = exported.run_decompositions(table)
    expanded.example_inputs, expanded._guards_code = exported.example_inputs, exported._guards_code
    return expanded
