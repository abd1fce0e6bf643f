"""Rotary positions as one operator, in the forms that language models write.

Each pair of features (a, b) becomes (a cos - b sin, b cos + a sin). A pair is either two neighbours, or the features at
the same place in the two halves of a head.
"""

from ...ir import Node, Replacement, Rewriter, Value, rule
from ...ir.patterns import ANY, Pattern, op, rule_for, tensor
from ...passes.nodes import (
    CAT,
    EXPAND,
    PERMUTE,
    SLICE,
    VIEW,
    acts_on_last_dim,
    are_floats,
    before_view,
    floats,
    rebuild,
    start_of,
)
from .attention import SWAP, among_more_heads
from .halves import FIRST_HALF, SECOND_HALF
from .norms import NORMALIZE

_HALVES = "edgeling.rotate_halves.default"
_PAIRS = "edgeling.rotate_pairs.default"
_X, _COS, _SIN = tensor("x"), tensor("cos"), tensor("sin")


def _rotate(rewriter: Rewriter, operator: str, x: Value, cos: Value, sin: Value) -> Value | None:
    """x is [batch][tokens][heads][features] or has its heads first. All heads must have the same angles."""
    if x.rank != 4 or not are_floats(x, cos, sin) or cos.shape != sin.shape or cos.rank > 4:
        return None
    angles = (1,) * (4 - cos.rank) + cos.shape
    for order in ((0, 1, 2, 3), SWAP):
        batch, tokens, heads, features = (x.shape[dim] for dim in order)
        fits = tuple(angles[dim] for dim in order) in ((1, tokens, 1, features), (batch, tokens, 1, features))
        if fits and isinstance(heads, int):
            rows = rewriter.permute(x, order)
            cos, sin = (rewriter.view(value, (angles[0], tokens, features)) for value in (cos, sin))
            return rewriter.permute(rewriter.call(operator, rows.type, rows, 0, heads, cos, sin), order)
    return None


def _side_by_side(first: Pattern, second: Pattern) -> Pattern:
    return op(CAT, [first, second], dim=ANY).where_node(acts_on_last_dim)


@rule_for(_X * _COS + _side_by_side(-SECOND_HALF, FIRST_HALF) * _SIN)
def fuse_turned_halves(rewriter: Rewriter, node: Node, x: Value, cos: Value, sin: Value) -> Replacement:
    return _rotate(rewriter, _HALVES, x, cos, sin) if x.type == node.output.type else None


@rule_for(_side_by_side(FIRST_HALF * _COS - SECOND_HALF * _SIN, SECOND_HALF * _COS + FIRST_HALF * _SIN))
def fuse_separate_halves(rewriter: Rewriter, node: Node, x: Value, cos: Value, sin: Value) -> Replacement:
    """Here the angles are given once for both halves."""
    if x.type != node.output.type or cos.shape != sin.shape or cos.rank == 0 or not are_floats(cos, sin):
        return None
    doubled = floats((*cos.shape[:-1], 2 * cos.shape[-1]))
    cos, sin = (rewriter.call(CAT, doubled, [value, value], -1) for value in (cos, sin))
    return _rotate(rewriter, _HALVES, x, cos, sin)


def _every_other(first: int) -> Pattern:
    def takes_them_all(cut: Node) -> bool:
        return acts_on_last_dim(cut) and start_of(cut) == first and cut["self"].shape[-1] == 2 * cut.output.shape[-1]

    return op(SLICE, _X, ..., step=2).where_node(takes_them_all)


_TURNED_PAIRS = op("aten.stack.default", [-_every_other(1), _every_other(0)], dim=ANY).where_node(acts_on_last_dim)


@rule_for(_X * _COS + op(VIEW, _TURNED_PAIRS, ...).named("turned") * _SIN)
def fuse_turned_pairs(rewriter: Rewriter, node: Node, x: Value, turned: Value, cos: Value, sin: Value) -> Replacement:
    return _rotate(rewriter, _PAIRS, x, cos, sin) if x.type == turned.type == node.output.type else None


def _of_each_pair(index: int, name: str) -> Pattern:
    def takes_one_of_two(cut: Node) -> bool:
        sizes = cut["self"].shape[-1], cut.output.shape[-1]
        return acts_on_last_dim(cut) and start_of(cut) == index and sizes == (2, 1)

    return op(VIEW, op(SLICE, tensor("pairs"), ...).where_node(takes_one_of_two), ...).named(name)


_A, _B = _of_each_pair(0, "a"), _of_each_pair(1, "b")
_NEW_PAIR = (_A * _COS - _B * _SIN).named("new_a"), (_A * _SIN + _B * _COS).named("new_b")
_STACKED = op("aten.stack.default", _NEW_PAIR, dim=ANY).where_node(acts_on_last_dim)


@rule_for(_STACKED | _side_by_side(*(op(VIEW, part, ...) for part in _NEW_PAIR)))
def fuse_separate_pairs(
    rewriter: Rewriter, node: Node, pairs: Value, a: Value, b: Value, new_a: Value, new_b: Value, cos: Value, sin: Value
) -> Replacement:
    """As Meta's and ExecuTorch's Llama have it, with the angles given once for each pair."""
    if pairs.type != node.output.type or any(half.shape != pairs.shape[:-1] for half in (a, b, new_a, new_b)):
        return None
    if a.rank != 4 or cos.shape != sin.shape or cos.shape[-1:] != a.shape[-1:] or not are_floats(cos, sin):
        return None
    features = 2 * a.shape[-1]

    def for_both(angles: Value) -> Value:
        repeated = floats((*angles.shape, 2))
        twice = rewriter.call(EXPAND, repeated, rewriter.view(angles, (*angles.shape, 1)), repeated.shape)
        return rewriter.view(twice, (*angles.shape[:-1], features))

    heads = rewriter.view(before_view(pairs), (*a.shape[:-1], features))
    rotated = _rotate(rewriter, _PAIRS, heads, for_both(cos), for_both(sin))
    return rotated and rewriter.view(rotated, pairs.shape)


@rule_for(op(NORMALIZE, op(PERMUTE).node_named("move"), ...))
def normalize_before_permutation(rewriter: Rewriter, node: Node, move: Node) -> Replacement:
    """A norm on each head, between a projection and its rotation, then needs no copy with the heads first."""
    if tuple(move["dims"]) != SWAP:
        return None
    return rewriter.permute(rebuild(rewriter, node, move["self"].tensor_type, input=move["self"]), SWAP)


@rule(_HALVES, _PAIRS)
def rotate_in_place(rewriter: Rewriter, node: Node) -> Replacement:
    """The kernel takes its heads out of a joint projection."""
    rows, first_head = among_more_heads(rewriter, node["input"])
    if rows is node["input"]:
        return None
    return rebuild(rewriter, node, input=rows, first_head=first_head + node["first_head"])


RECOGNIZE = (fuse_turned_halves, fuse_separate_halves, fuse_turned_pairs, fuse_separate_pairs)
