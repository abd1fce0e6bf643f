"""Patterns for the two halves of each row of a tensor, which they capture as `x`."""

from ...ir import Node
from ...ir.patterns import op, tensor
from ...passes.nodes import SLICE, acts_on_last_dim, start_of


def which_half(cut: Node) -> str | None:
    """Whether a slice takes the "first" or the "second" half of each row."""
    size, start = cut.output.shape[-1], start_of(cut)
    if not acts_on_last_dim(cut) or not isinstance(size, int) or cut["self"].shape[-1] != 2 * size:
        return None
    if start == 0:
        return "first"
    return "second" if start in (size, -size) else None


_PART = op(SLICE, tensor("x"), ..., step=1)
FIRST_HALF = _PART.where_node(lambda cut: which_half(cut) == "first")
SECOND_HALF = _PART.where_node(lambda cut: which_half(cut) == "second")
