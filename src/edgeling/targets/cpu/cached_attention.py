"""Letting attention read a cache as it is stored, and only as far as the mask leaves it open."""

import math

from ...ir import Graph, Node, Replacement, Rewriter, TensorType, Value, rewrite, rule
from ...ir.patterns import Pattern, op, tensor
from ...ops import DType
from ...passes.caches import before_repeat, is_cache
from ...passes.nodes import EXPAND, VIEW, before_view, rebuild, redo_all
from .attention import ATTENTION, DECODER_ATTENTION, PLAIN_OPTIONS

# Added to any score that a model can have, this or less leaves nothing of it.
_SWAMPING = -1e30


@rule(ATTENTION, DECODER_ATTENTION)
def share_repeated_heads(rewriter: Rewriter, node: Node) -> Replacement:
    """The kernel gives each head of keys to several heads of queries by itself."""
    key, value = before_repeat(rewriter, node["key"]), before_repeat(rewriter, node["value"])
    if key is None or value is None or key.shape[1] != value.shape[1]:
        return None
    return rebuild(rewriter, node, key=key, value=value, key_heads=key.shape[1])


def _widened(dtype: DType) -> Pattern:
    return op("aten._to_copy.default", tensor("stored").where(lambda value: value.dtype == dtype), ...)


_NARROW = _widened(DType.float16) | _widened(DType.int8) * tensor("scales")


def _stored(heads: Value) -> tuple[Value, Value | None] | None:
    """The cache that these keys or values are read from, and the scales of its rows if it is int8."""
    source = before_view(heads)
    if source.shape != heads.shape:
        return None
    if is_cache(source):
        return source, None
    for found in _NARROW.matches(source):
        has_row_scales = found.scales is None or found.scales.shape == (*heads.shape[:-1], 1)
        if is_cache(found.stored) and found.stored.shape == heads.shape and has_row_scales:
            return found.stored, found.scales
    return None


def _single_number(value: Value) -> float | None:
    return float(value.data) if value.data is not None and value.data.numel() == 1 else None


def _as_boolean(rewriter: Rewriter, mask: Value) -> tuple[Value, float] | None:
    """For a mask that adds either 0 or one very low number to all heads: where it adds 0, and that number."""
    if mask.shape[1] != 1:
        return None
    moves: list[Node] = []
    while move := mask.produced_by(VIEW, EXPAND):
        moves.insert(0, move)
        mask = move["self"]
    choice = mask.produced_by("aten.where.self")
    if choice is None or choice["condition"].shape != mask.shape:
        return None
    condition, added = choice["condition"], [_single_number(choice[name]) for name in ("self", "other")]
    if added[1] == 0:
        condition = rewriter.call("aten.logical_not.default", TensorType(DType.bool, mask.shape), condition)
        added.reverse()
    if_open, if_closed = added
    if if_open != 0 or if_closed is None or not if_closed <= _SWAMPING:
        return None
    return redo_all(rewriter, moves, condition), if_closed


@rule(ATTENTION, DECODER_ATTENTION)
def read_cache_in_place(rewriter: Rewriter, node: Node) -> Replacement:
    """With a boolean mask, the kernel reads no key before the first that is open, or after the last."""
    keys, values = _stored(node["key"]), _stored(node["value"])
    if keys is None or values is None:
        return None
    arguments = PLAIN_OPTIONS | node.arguments
    arguments["key"], arguments["key_scales"] = keys
    arguments["value"], arguments["value_scales"] = values
    may_skip = node["mask"] is not None and not node["causal"] and node["scale"] > 0
    if may_skip and (found := _as_boolean(rewriter, node["mask"])):
        arguments["mask"], if_closed = found
        arguments["mean_when_masked"] = math.isfinite(if_closed)
    is_float = arguments["key"].dtype == arguments["value"].dtype == DType.float32
    if is_float and all(arguments[name] == plain for name, plain in PLAIN_OPTIONS.items()):
        plain_arguments = {name: given for name, given in arguments.items() if name not in PLAIN_OPTIONS}
        return rewriter.call(ATTENTION, node.output.type, **plain_arguments)
    return rewriter.call(DECODER_ATTENTION, node.output.type, **arguments)


def read_caches_in_place(graph: Graph) -> Graph:
    """It expects operands with their heads first, as attention has when it has just been recognized."""
    if not any(node.operator.name in (ATTENTION, DECODER_ATTENTION) for node in graph.walk()):
        return graph
    return rewrite(rewrite(graph, [share_repeated_heads]), [read_cache_in_place])
