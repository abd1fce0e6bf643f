"""Attention as one operator, which reads its heads where the projections wrote them."""

import math
from typing import Any

import torch

from ...ir import Node, Replacement, Rewriter, Size, TensorType, Value, constant, rule
from ...ir.patterns import ANY, number, op, rule_for, tensor
from ...ops import DType
from ...passes.caches import is_cache
from ...passes.layout import arrange, is_free
from ...passes.nodes import (
    EXPAND,
    PERMUTE,
    QUANTIZE,
    SLICE,
    VIEW,
    acts_on_last_dim,
    are_floats,
    before_view,
    floats,
    rebuild,
    scaling,
    start_of,
    viewed,
)

ATTENTION = "edgeling.attention.default"
DECODER_ATTENTION = "edgeling.decoder_attention.default"
PLAIN_OPTIONS: dict[str, Any] = {"key_scales": None, "value_scales": None, "cap": 0.0, "mean_when_masked": False}
"""The further arguments of DECODER_ATTENTION, with the values at which it is ATTENTION."""
_BMM = "aten.bmm.default"
SWAP = (0, 2, 1, 3)  # between heads first and tokens first
_OPERANDS = ("query", "key", "value")


def _with_heads(rewriter: Rewriter, value: Value) -> Value:
    """[batch][heads][tokens][features], from any rank."""
    *batch, heads, tokens, features = (1,) * (3 - value.rank) + value.shape
    return rewriter.view(value, (math.prod(batch), heads, tokens, features))


def _mask(rewriter: Rewriter, mask: Value, scores_shape: tuple[Size, ...]) -> Value:
    """The mask as floats that are added to the scores: with every key, but not repeated over heads or queries."""
    while (expansion := mask.produced_by(EXPAND)) and expansion["self"].rank > 0:
        mask = expansion["self"]
    if mask.dtype == DType.bool:
        if_open, if_closed = constant(torch.tensor(0.0)), constant(torch.tensor(-math.inf))
        mask = rewriter.call("aten.where.self", floats(mask.shape), mask, if_open, if_closed)
    shape = (1,) * (len(scores_shape) - mask.rank) + mask.shape
    batch, heads_and_queries = shape[:-3], shape[-3:-1]
    if any(size != 1 for size in batch):  # These dimensions are about to be merged, so none of them can broadcast.
        batch = scores_shape[:-3]
    wanted = TensorType(mask.dtype, (*batch, *heads_and_queries, scores_shape[-1]))
    mask = rewriter.view(mask, shape)
    if wanted.shape != shape:
        mask = rewriter.call(EXPAND, wanted, mask, wanted.shape)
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
    cap: float = 0.0,
) -> Value | None:
    """`zero_when_masked` gives zeros, and not NaN, for a query whose keys are all masked."""
    shape = (*query.shape[:-1], value.shape[-1])
    if mask is not None:
        mask = _mask(rewriter, mask, (*query.shape[:-1], key.shape[-2]))
    query, key, value = (_with_heads(rewriter, operand) for operand in (query, key, value))
    batch, heads, tokens, _ = query.shape
    key_heads = key.shape[1]
    if not isinstance(heads, int) or not isinstance(key_heads, int) or heads % key_heads:
        return None
    attended = rewriter.call(
        DECODER_ATTENTION if cap else ATTENTION,
        floats((batch, tokens, heads, value.shape[3])),
        *(query, key, value, mask),
        heads=heads,
        key_heads=key_heads,
        first_heads=(0, 0, 0),
        tokens_first=(False, False, False),
        scale=scale,
        causal=causal,
        zero_when_masked=zero_when_masked,
        **(PLAIN_OPTIONS | {"cap": cap} if cap else {}),
    )
    return rewriter.view(rewriter.permute(attended, SWAP), shape)


@rule("aten.scaled_dot_product_attention.default")
def fuse_attention(rewriter: Rewriter, node: Node) -> Replacement:
    query, key, value = (node[name] for name in _OPERANDS)
    mask = node["attn_mask"]
    features = query.shape[-1]
    alike = query.rank == key.rank and key.shape[:-1] == value.shape[:-1] and query.shape[:-3] == key.shape[:-3]
    usable_mask = mask is None or (mask.rank <= query.rank and (mask.dtype == DType.bool or are_floats(mask)))
    if not (alike and usable_mask and are_floats(query, key, value) and isinstance(features, int)) or node["dropout_p"]:
        return None
    scale = features**-0.5 if node["scale"] is None else node["scale"]
    return _attend(rewriter, query, key, value, mask, scale=scale, causal=node["is_causal"], zero_when_masked=True)


_PRODUCT = viewed(op(_BMM).node_named("product")).named("unscaled")
_SCALED = (_PRODUCT * ANY | _PRODUCT / ANY).where_node(scaling).used_once().node_named("scaled")
_UNCAPPED = (_SCALED | _PRODUCT).named("uncapped")
_CAPPED = (op("aten.tanh.default", (_UNCAPPED / number("cap")).used_once()).used_once() * number("cap")).used_once()
_SCORES = (_CAPPED | _UNCAPPED).named("scores")
_SOFTMAX = op("aten._softmax.default", (_SCORES + tensor("mask")).used_once() | _SCORES).where_node(acts_on_last_dim)


@rule_for(op(_BMM, viewed(_SOFTMAX.node_named("softmax"))))
def recognize_attention(
    rewriter: Rewriter,
    node: Node,
    product: Node,
    unscaled: Value,
    scaled: Node | None,
    uncapped: Value,
    cap: float | None,
    scores: Value,
    mask: Value | None,
    softmax: Node,
) -> Replacement:
    """softmax(query @ key * scale + mask) @ value, written out.

    The scale and the mask are optional, and so is a cap, by which a score s becomes cap * tanh(s / cap).
    """
    # The views around the two products may regroup the batch, but must leave each matrix as it is.
    same_matrices = product.output.shape[1:] == unscaled.shape[-2:] == node["self"].shape[1:]
    if not same_matrices or not uncapped.type == scores.type == softmax["self"].type or (cap is not None and cap <= 0):
        return None
    if not are_floats(*product.inputs, scores, mask, *node.inputs):
        return None
    batch_and_heads = scores.shape[:-2] if scores.rank > 3 else (*scores.shape[:-2], 1)
    if scores.rank == 3 and mask is not None and mask.rank == 3:
        mask = rewriter.view(mask, (mask.shape[0], 1, *mask.shape[1:]))
    operands = (product["self"], rewriter.permute(product["mat2"], (0, 2, 1)), node["mat2"])
    query, key, value = (rewriter.view(operand, (*batch_and_heads, *operand.shape[1:])) for operand in operands)
    _, scale = scaling(scaled) or (None, 1.0)
    result = _attend(rewriter, query, key, value, mask, scale, causal=False, zero_when_masked=False, cap=cap or 0.0)
    return None if result is None else rewriter.view(result, node.output.shape)


def among_more_heads(rewriter: Rewriter, heads: Value) -> tuple[Value, Size]:
    """Spares the copy that cuts queries, keys or values out of a joint projection.

    `heads` is [batch][tokens][heads][features]. If it is a part of each token's longer row, the result is those whole
    rows as heads, and the index of the first head that belongs to it. Otherwise it is `heads` itself, and 0.
    """
    cut = before_view(heads).produced_by(SLICE)
    if cut is None or cut["step"] != 1:
        return heads, 0
    batch, tokens, _, features = heads.shape
    whole, start = cut["self"], start_of(cut)
    dim = cut["dim"] % whole.rank
    row = math.prod(whole.shape[dim:])
    if not (isinstance(start, int) and isinstance(row, int) and isinstance(features, int)) or start < 0:
        return heads, 0
    offset = start * math.prod(whole.shape[dim + 1 :])
    if math.prod(whole.shape[:dim]) != batch * tokens or row % features or offset % features:
        return heads, 0
    return rewriter.view(whole, (batch, tokens, row // features, features)), offset // features


def _before_scaling(rewriter: Rewriter, operand: Value) -> tuple[Value, float]:
    """The operand before it was multiplied by a positive number, and that number. Without one, the number is 1."""
    source, factor = scaling(before_view(operand).producer) or (None, 1.0)
    if source is None or factor <= 0:
        return operand, 1.0
    return rewriter.view(before_view(source), operand.shape), factor


@rule(ATTENTION, DECODER_ATTENTION)
def read_heads_in_place(rewriter: Rewriter, node: Node) -> Replacement:
    """The kernel takes over the permutations, scalings and slices that prepare its operands."""
    scale = node["scale"]
    operands, first_heads, tokens_first = {}, [], []
    for name in _OPERANDS:
        operand = node[name]
        is_tokens_first = are_floats(operand) and is_free(operand, SWAP)
        if is_tokens_first:
            operand = arrange(rewriter, operand, SWAP)
        if name != "value" and isinstance(scale, float):
            operand, factor = _before_scaling(rewriter, operand)
            scale *= factor
        operands[name], first_head = among_more_heads(rewriter, operand) if is_tokens_first else (operand, 0)
        first_heads.append(first_head)
        tokens_first.append(is_tokens_first)
    return rebuild(rewriter, node, **operands, first_heads=first_heads, tokens_first=tokens_first, scale=scale)


def _is_only_quantized(rewriter: Rewriter, value: Value) -> bool:
    def quantizes(user: Node) -> bool:
        if user.operator.name in (VIEW, PERMUTE):
            return _is_only_quantized(rewriter, user.output)
        if user.operator.name == "edgeling.grouped_linear.default":
            return user["residual"] is not value
        return user.operator.name in (QUANTIZE, "edgeling.quantize_rows.default")

    return not rewriter.is_returned(value) and all(map(quantizes, rewriter.users(value)))


@rule(ATTENTION)
def round_before_quantization(rewriter: Rewriter, node: Node) -> Replacement:
    """A result that is about to be rounded to 8 bits may come from products of 16-bit integers."""
    if is_cache(node["key"]) or not _is_only_quantized(rewriter, node.output):
        return None
    return rewriter.call("edgeling.rounded_attention.default", node.output.type, **node.arguments)


RECOGNIZE = (fuse_attention, recognize_attention)
READ_IN_PLACE = (read_heads_in_place,)
