"""Attention as one operator, which reads its heads where the projections wrote them."""

import math

import torch

from ...ir import Node, Replacement, Rewriter, Size, TensorType, Value, constant, rule
from ...ops import DType
from ...passes.layout import arrange, is_free
from ...passes.nodes import ADD, SLICE, VIEW, are_floats, floats, producer_behind, rebuild, scaling

ATTENTION = "edgeling.attention.default"
_BMM = "aten.bmm.default"
_SWAP = (0, 2, 1, 3)  # between heads first and tokens first
_WRITES = ("aten.index_put.default", "aten.slice_scatter.default", "aten.select_scatter.default")
_OPERANDS = ("query", "key", "value")


def _with_heads(rewriter: Rewriter, value: Value) -> Value:
    """[batch][heads][tokens][features], from any rank."""
    shape = (1, 1, *value.shape) if value.rank < 4 else value.shape
    return rewriter.view(value, (math.prod(shape[:-3]), *shape[-3:]))


def _is_cache(value: Value) -> bool:
    """Whether it is a mutable buffer, or one with new entries written in."""
    update = value.produced_by(*_WRITES)
    return _is_cache(update["self"]) if update else value.initial is not None


def _mask(rewriter: Rewriter, mask: Value, scores: tuple[object, ...], may_skip: bool) -> Value:
    """With `may_skip`, a boolean mask for all heads stays boolean, and the kernel reads no key after the last open one.
    Any other is added to the scores."""
    while (expansion := mask.produced_by("aten.expand_copy.default")) and expansion["self"].rank > 0:
        mask = expansion["self"]
    if mask.dtype == DType.bool and not (may_skip and mask.shape[-3:-2] in ((), (1,))):
        choices = (constant(torch.tensor(choice)) for choice in (0.0, -math.inf))
        mask = rewriter.call("aten.where.self", floats(mask.shape), mask, *choices)
    shape = (1,) * (len(scores) - mask.rank) + mask.shape
    batch = shape[:-3] if all(size == 1 for size in shape[:-3]) else scores[:-3]
    wanted = TensorType(mask.dtype, (*batch, *shape[-3:-1], scores[-1]))  # type: ignore[arg-type]
    mask = rewriter.view(mask, shape)
    if wanted.shape != shape:
        mask = rewriter.call("aten.expand_copy.default", wanted, mask, wanted.shape)
    return _with_heads(rewriter, mask)


def _attend(
    rewriter: Rewriter,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    scale: float,
    causal: bool,
    zero_when_masked: bool,
) -> Value | None:
    shape = (*query.shape[:-1], value.shape[-1])
    may_skip = _is_cache(key) and _is_cache(value) and not causal and scale > 0
    mask = mask and _mask(rewriter, mask, (*query.shape[:-1], key.shape[-2]), may_skip)
    query, key, value = (_with_heads(rewriter, operand) for operand in (query, key, value))
    (batch, heads, tokens, _), key_heads = query.shape, key.shape[1]
    if not isinstance(heads, int) or not isinstance(key_heads, int) or heads % key_heads:
        return None
    result = floats((batch, tokens, heads, value.shape[3]))
    layout = (heads, key_heads, (0, 0, 0), (False, False, False))
    attended = rewriter.call(ATTENTION, result, query, key, value, mask, *layout, scale, causal, zero_when_masked)
    return rewriter.view(rewriter.permute(attended, _SWAP), shape)


@rule("aten.scaled_dot_product_attention.default")
def fuse_attention(rewriter: Rewriter, node: Node) -> Replacement:
    query, key, value = (node[name] for name in _OPERANDS)
    mask, scale, features = node["attn_mask"], node["scale"], query.shape[-1]
    alike = query.rank == key.rank and key.shape[:-1] == value.shape[:-1] and query.shape[:-3] == key.shape[:-3]
    usable_mask = mask is None or (mask.rank <= query.rank and (mask.dtype == DType.bool or are_floats(mask)))
    if not (alike and usable_mask and are_floats(query, key, value) and isinstance(features, int)) or node["dropout_p"]:
        return None
    scale = features**-0.5 if scale is None else scale
    return _attend(rewriter, query, key, value, mask, scale=scale, causal=node["is_causal"], zero_when_masked=True)


def _scores(rewriter: Rewriter, scores: Value) -> tuple[Node, float] | None:
    """The product that gives these scores, and their scale."""
    scale = 1.0
    if rewriter.has_one_use(scores) and (scaled := scaling(scores.producer)):
        scores, scale = scaled
    product, _ = producer_behind(rewriter, scores, [VIEW])
    fits = product and product.operator.name == _BMM and product.output.shape[1:] == scores.shape[-2:]
    return (product, scale) if product and fits else None


@rule(_BMM)
def recognize_attention(rewriter: Rewriter, node: Node) -> Replacement:
    """softmax(query @ key * scale + mask) @ value, written out."""
    softmax, _ = producer_behind(rewriter, node["self"], [VIEW])
    if softmax is None or softmax.operator.name != "aten._softmax.default" or not are_floats(*node.inputs):
        return None
    scores = softmax["self"]
    if softmax["dim"] not in (-1, scores.rank - 1) or scores.shape[-2:] != node["self"].shape[1:]:
        return None
    choices: list[tuple[Value, Value | None]] = [(scores, None)]
    if (total := scores.produced_by(ADD[0])) and total["alpha"] == 1 and rewriter.has_one_use(scores):
        choices = [(total["self"], total["other"]), (total["other"], total["self"])]
    for term, mask in choices:
        found = _scores(rewriter, term) if term.type == scores.type and are_floats(term, mask) else None
        if found is None or not are_floats(*found[0].inputs):
            continue
        lead = scores.shape[:-2] if scores.rank > 3 else (*scores.shape[:-2], 1)
        if scores.rank == 3 and mask is not None and mask.rank == 3:
            mask = rewriter.view(mask, (mask.shape[0], 1, *mask.shape[1:]))
        operands = (found[0]["self"], rewriter.permute(found[0]["mat2"], (0, 2, 1)), node["mat2"])
        query, key, value = (rewriter.view(operand, (*lead, *operand.shape[1:])) for operand in operands)
        result = _attend(rewriter, query, key, value, mask, scale=found[1], causal=False, zero_when_masked=False)
        return result and rewriter.view(result, node.output.shape)
    return None


def among_more_heads(rewriter: Rewriter, heads: Value) -> tuple[Value, Size]:
    """For [batch][tokens][heads][features] cut from longer rows: those rows as heads, and the index of the first."""
    view = heads.produced_by(VIEW)
    part = (view["self"] if view else heads).produced_by(SLICE)
    batch, tokens, _, features = heads.shape
    if part is None or part["step"] != 1 or not isinstance(start := part["start"] or 0, int) or start < 0:
        return heads, 0
    whole = part["self"]
    dim = part["dim"] % whole.rank
    row, offset = math.prod(whole.shape[dim:]), start * math.prod(whole.shape[dim + 1 :])
    static = isinstance(row, int) and isinstance(features, int)
    if not static or math.prod(whole.shape[:dim]) != batch * tokens or row % features or offset % features:
        return heads, 0
    return rewriter.view(whole, (batch, tokens, row // features, features)), offset // features


@rule(ATTENTION)
def read_heads_in_place(rewriter: Rewriter, node: Node) -> Replacement:
    operands, first_heads, tokens_first, scale = {}, [], [], node["scale"]
    for name in _OPERANDS:
        operand = node[name]
        tokens_first.append(is_free(operand, _SWAP))
        if tokens_first[-1]:
            operand = arrange(rewriter, operand, _SWAP)
        view = operand.produced_by(VIEW)
        scaled = scaling((view["self"] if view else operand).producer)
        if name != "value" and scaled and scaled[1] > 0:
            inner = scaled[0].produced_by(VIEW)
            operand, scale = rewriter.view(inner["self"] if inner else scaled[0], operand.shape), scale * scaled[1]
        operands[name], first = among_more_heads(rewriter, operand) if tokens_first[-1] else (operand, 0)
        first_heads.append(first)
    return rebuild(rewriter, node, **operands, first_heads=first_heads, tokens_first=tokens_first, scale=scale)


RECOGNIZE = (fuse_attention, recognize_attention)
READ_IN_PLACE = (read_heads_in_place,)
