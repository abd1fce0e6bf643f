"""Chains of elementwise operators on bytes, as lookup tables."""

import torch

from ..frontend.evaluate import run_node
from ..ir import Node, Value
from ..ops import Trait
from .constants import is_pure

_LONGEST_CHAIN = 16


def _is_table_step(node: Node) -> bool:
    tensors = [value for value in node.inputs if value.data is None or value.data.numel() > 1]
    numbers = all(isinstance(item, Value | int | float | str | None) for item in node.arguments.values())
    pointwise = Trait.POINTWISE in node.operator.traits and is_pure(node)
    return pointwise and numbers and all(value.data is None and value.shape == node.output.shape for value in tensors)


def tabulate(
    value: Value, sources: set[Value], dequantize: str, levels: torch.Tensor, depth: int = 0
) -> torch.Tensor | None:
    """The value for each of the levels, if it is an elementwise function of dequantized bytes, which join `sources`."""
    node = value.producer
    if value.data is not None:
        return value.data.flatten() if value.rank else value.data
    if node is None or depth > _LONGEST_CHAIN or len(sources) > 1 or not _is_table_step(node):
        return None
    if node.operator.name == dequantize:
        sources.add(node["input"])
        known: dict[Value, torch.Tensor | None] = {node["input"]: levels}
    else:
        known = {
            operand: tabulate(operand, sources, dequantize, levels, depth + 1) for operand in dict.fromkeys(node.inputs)
        }
    if any(table is None for table in known.values()):
        return None
    return run_node(node, lambda item: known[item] if isinstance(item, Value) else item)[0]
