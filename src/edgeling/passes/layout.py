"""Moving permutations towards the outputs, until they meet their inverses and vanish.

Each layer is made between a permutation to NHWC and one back. These rules apply the operators between two layers to the
tensor as it lies in memory, so that only the first and the last permutation of a network remain.
"""

import math
from collections.abc import Sequence

from ..ir import Graph, Node, Replacement, Rewriter, Size, TensorType, Value, constant, rewrite, rule, upper_bound
from ..ops import Trait
from .constants import fold_constants
from .duplicates import merge_duplicates
from .nodes import PAD, PERMUTE, SLICE, TO_NCHW, VIEW, rebuild
from .shapes import join_views

_REDUCTIONS = ("aten.mean.dim", "aten.sum.dim_IntList", "aten.amax.default", "aten.amin.default")


def _inverse(dims: Sequence[int]) -> list[int]:
    return sorted(range(len(dims)), key=dims.__getitem__)


def _joined(value: Value, dims: Sequence[int]) -> tuple[Value, list[int]]:
    inner = value.produced_by(PERMUTE)
    return (inner["self"], [inner["dims"][dim] for dim in dims]) if inner else (value, list(dims))


def is_free(value: Value, dims: Sequence[int]) -> bool:
    """Whether the permuted value is in memory already."""
    source, dims = _joined(value, dims)
    moved = [dim for dim in dims if source.shape[dim] != 1]
    return moved == sorted(moved)


def _view(rewriter: Rewriter, value: Value, shape: Sequence[Size]) -> Value:
    inner = value.produced_by(VIEW)
    return rewriter.view(inner["self"] if inner else value, shape)


def arrange(rewriter: Rewriter, value: Value, dims: Sequence[int]) -> Value:
    """The permuted value, at the least cost. One of a lower rank is first given leading dimensions of size 1."""
    if value.rank < len(dims):
        extra = len(dims) - value.rank
        source, order = _joined(value, range(value.rank))
        source = _view(rewriter, source, (1,) * extra + source.shape)
        value = rewriter.permute(source, [*range(extra), *(dim + extra for dim in order)])
    source, order = _joined(value, dims)
    if source.data is not None:
        return constant(source.data.permute(order), source.name)
    if is_free(value, dims):
        return _view(rewriter, source, [source.shape[dim] for dim in order])
    return rewriter.permute(source, order)


def _in_memory(value: Value, dims: Sequence[int]) -> TensorType:
    """The type that `dims` permutes into the value's."""
    return TensorType(value.dtype, tuple(value.shape[dim] for dim in _inverse(dims)))


@rule(PERMUTE)
def join_permutations(rewriter: Rewriter, node: Node) -> Replacement:
    source, dims = node["self"], node["dims"]
    return arrange(rewriter, source, dims) if source.produced_by(PERMUTE) or is_free(source, dims) else None


def _groups(before: Sequence[Size], after: Sequence[Size]) -> list[tuple[list[int], list[int]]] | None:
    """The shortest runs of dimensions that a reshape turns into each other, leaving out those of size 1."""
    old, new = ([dim for dim, size in enumerate(shape) if size != 1] for shape in (before, after))
    groups = []
    while old and new:
        ours, theirs = [old.pop(0)], [new.pop(0)]
        while (a := math.prod(before[dim] for dim in ours)) != (b := math.prod(after[dim] for dim in theirs)):
            shorter, rest = (ours, old) if upper_bound(a) < upper_bound(b) else (theirs, new)
            if not rest:
                return None
            shorter.append(rest.pop(0))
        groups.append((ours, theirs))
    return None if old or new else groups


@rule(VIEW)
def view_before_permutation(rewriter: Rewriter, node: Node) -> Replacement:
    """Where the view only splits dimensions, or merges ones that are neighbours in memory."""
    move, shape = node["self"].produced_by(PERMUTE), node.output.shape
    groups = _groups(node["self"].shape, shape) if move and 0 not in shape else None
    if move is None or groups is None:
        return None
    source, dims = move["self"], move["dims"]
    place = {dim: i for i, dim in enumerate(dim for dim in range(source.rank) if source.shape[dim] != 1)}
    if any(place[dims[old[i]]] != place[dims[old[0]]] + i for old, _ in groups for i in range(len(old))):
        return None
    order = [dim for dim, size in enumerate(shape) if size == 1]
    order += [dim for _, new in sorted(groups, key=lambda group: dims[group[0][0]]) for dim in new]
    return rewriter.permute(_view(rewriter, source, [shape[dim] for dim in order]), _inverse(order))


def _shared_order(operands: Sequence[Value], large: Sequence[Value]) -> Sequence[int] | None:
    """A permutation that is worth undoing on all operands: one that no large operand resists, or that of images."""
    orders = [move["dims"] for value in operands if (move := value.produced_by(PERMUTE))]
    for dims in orders:
        if all(value.data is not None or is_free(value, _inverse(dims)) for value in large):
            return dims
    return next((dims for dims in orders if dims == TO_NCHW), None)


@rule()
def compute_before_permutation(rewriter: Rewriter, node: Node) -> Replacement:
    if Trait.POINTWISE not in node.operator.traits:
        return None
    large = [value for value in node.inputs if value.shape == node.output.shape]
    if (dims := _shared_order(large, large)) is None:
        return None
    tensors = {name: value for name, value in node.arguments.items() if isinstance(value, Value) and value.rank}
    arranged = {name: arrange(rewriter, value, _inverse(dims)) for name, value in tensors.items()}
    return rewriter.permute(rebuild(rewriter, node, _in_memory(node.output, dims), **arranged), dims)


@rule("aten.cat.default")
def join_before_permutation(rewriter: Rewriter, node: Node) -> Replacement:
    parts = node["tensors"]
    if any(part.rank != node.output.rank for part in parts) or (dims := _shared_order(parts, parts)) is None:
        return None
    parts = [arrange(rewriter, part, _inverse(dims)) for part in parts]
    joined = rebuild(rewriter, node, _in_memory(node.output, dims), tensors=parts, dim=dims[node["dim"]])
    return rewriter.permute(joined, dims)


@rule(SLICE, PAD, "aten.roll.default", "aten.flip.default")
def cut_before_permutation(rewriter: Rewriter, node: Node) -> Replacement:
    move = node["self"].produced_by(PERMUTE)
    if move is None or node.arguments.get("dims") == ():
        return None
    dims, changes = move["dims"], {"self": move["self"]}
    if "dim" in node.arguments:
        changes["dim"] = dims[node["dim"]]
    elif "dims" in node.arguments:
        changes["dims"] = [dims[dim] for dim in node["dims"]]
    else:
        pad = node["pad"] + (0,) * (2 * len(dims) - len(node["pad"]))  # in pairs, from the last dimension
        changes["pad"] = [pad[2 * (len(dims) - 1 - dim) + end] for dim in _inverse(dims)[::-1] for end in (0, 1)]
    return rewriter.permute(rebuild(rewriter, node, _in_memory(node.output, dims), **changes), dims)


@rule(*_REDUCTIONS)
def reduce_before_permutation(rewriter: Rewriter, node: Node) -> Replacement:
    move = node["self"].produced_by(PERMUTE)
    if move is None or not node["dim"]:
        return None
    source, dims = move["self"], move["dims"]
    reduced = sorted(dims[dim] for dim in node["dim"])
    kept = TensorType(node.output.dtype, tuple(1 if dim in reduced else n for dim, n in enumerate(source.shape)))
    result = rebuild(rewriter, node, kept, self=source, dim=reduced, keepdim=True)
    return rewriter.view(rewriter.permute(result, dims), node.output.shape)


_RULES = (
    fold_constants,
    join_views,
    join_permutations,
    view_before_permutation,
    compute_before_permutation,
    join_before_permutation,
    cut_before_permutation,
    reduce_before_permutation,
)


def propagate_layout(graph: Graph) -> Graph:
    return merge_duplicates(rewrite(graph, _RULES, repeat=True))
