"""Finding a decoder's cache, and the heads of keys and values that a model repeats for its queries."""

from ..ir import Graph, Node, Replacement, Rewriter, Value, rule
from ..ir.patterns import op, tensor
from .nodes import EXPAND, VIEW, rebuild

_WRITES = tuple(f"aten.{name}.default" for name in ("index_put", "index_copy", "slice_scatter", "select_scatter"))
_REPEATED = op(VIEW, op(EXPAND, op(VIEW, tensor("source"), ...).named("single"), ...).named("repeated"), ...)


def is_cache(value: Value) -> bool:
    """Whether it is a mutable buffer, or one with new entries written in."""
    update = value.produced_by(*_WRITES)
    return is_cache(update["self"]) if update else value.initial is not None


def writes_a_cache(graph: Graph) -> bool:
    return any(node.operator.name in _WRITES and is_cache(node["self"]) for node in graph.nodes)


def before_repeat(rewriter: Rewriter, heads: Value) -> Value | None:
    """If `heads` [batch][heads][tokens][features] has each of fewer heads several times in a row: those fewer heads."""
    found = _REPEATED.match(heads)
    if found is None or heads.rank != 4 or found.single.rank != 5:
        return None
    batch, count, tokens, features = heads.shape
    _, distinct, times, _, _ = found.repeated.shape
    is_single = found.single.shape == (batch, distinct, 1, tokens, features)
    if not is_single or found.repeated.shape != (batch, distinct, times, tokens, features) or distinct * times != count:
        return None
    return rewriter.view(found.source, (batch, distinct, tokens, features))


@rule("aten.scaled_dot_product_attention.default")
def share_repeated_heads(rewriter: Rewriter, node: Node) -> Replacement:
    """transformers' `repeat_kv` would copy the whole cache in each call."""
    key, value = before_repeat(rewriter, node["key"]), before_repeat(rewriter, node["value"])
    if key is None or value is None or key.shape[1] != value.shape[1] or node["query"].rank != 4:
        return None
    if node["query"].shape[1] != node["key"].shape[1]:
        return None
    return rebuild(rewriter, node, key=key, value=value, enable_gqa=True)
