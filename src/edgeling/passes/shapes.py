"""Removing operators that only move data, where they move none or can be joined."""

from ..ir import Node, Replacement, Rewriter, rule
from ..ops import DType


@rule("aten.view_copy.default")
def join_views(rewriter: Rewriter, node: Node) -> Replacement:
    source = node["self"]
    if inner := source.produced_by("aten.view_copy.default"):
        return rewriter.view(inner["self"], node.output.shape)
    return source if source.type == node.output.type else None


@rule("aten.permute_copy.default")
def join_permutations(rewriter: Rewriter, node: Node) -> Replacement:
    inner = node["self"].produced_by("aten.permute_copy.default")
    if inner is None:
        return None
    return rewriter.permute(inner["self"], [inner["dims"][dim] % node.output.rank for dim in node["dims"]])


@rule("aten.expand_copy.default", "aten.slice_copy.Tensor", "aten.repeat.default")
def drop_whole_copy(rewriter: Rewriter, node: Node) -> Replacement:
    source = node["self"]
    same = source.tensor_type.numel == node.output.tensor_type.numel != 0
    return rewriter.view(source, node.output.shape) if same else None


@rule("aten.select_copy.int")
def drop_only_choice(rewriter: Rewriter, node: Node) -> Replacement:
    only = node["self"].shape[node["dim"]] == 1 and node["index"] in (0, -1)
    return rewriter.view(node["self"], node.output.shape) if only else None


@rule("aten.copy.default", "aten.slice_scatter.default")
def drop_whole_overwrite(rewriter: Rewriter, node: Node) -> Replacement:
    source = node["src"]
    return rewriter.cast(source, node.output.dtype) if source.shape == node.output.shape else None


@rule("aten.cat.default")
def drop_empty_parts(rewriter: Rewriter, node: Node) -> Replacement:
    dim, dtype = node["dim"], node.output.dtype
    parts = [part for part in node["tensors"] if part.shape != (0,) and part.shape[dim] != 0]
    if not parts or len(parts) == len(node["tensors"]) > 1:
        return None
    parts = [rewriter.cast(part, dtype) for part in parts]
    return parts[0] if len(parts) == 1 else rewriter.call(node.operator, node.output.type, parts, dim)


@rule("aten.full_like.default")
def fill_by_shape(rewriter: Rewriter, node: Node) -> Replacement:
    return rewriter.call("aten.full.default", node.output.type, node.output.shape, node["fill_value"])


@rule("aten._to_copy.default")
def fill_in_float32(rewriter: Rewriter, node: Node) -> Replacement:
    """A dynamic number that meets a tensor would otherwise pass through float64, which GPUs lack."""
    fill = node["self"].produced_by("aten.full.default")
    if fill is None or (fill.output.dtype, node.output.dtype) != (DType.float64, DType.float32):
        return None
    return rewriter.call(fill.operator, node.output.type, **fill.arguments)


RULES = (
    join_views,
    join_permutations,
    drop_whole_copy,
    drop_only_choice,
    drop_whole_overwrite,
    drop_empty_parts,
    fill_by_shape,
    fill_in_float32,
)
