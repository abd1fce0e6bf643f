"""Linear layers and attention, as matrix products."""

import math
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes


@decomposes(aten.linear.default)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if weight.dim() != 2 or (bias is not None and bias.dim() != 1):
        return NotImplemented
    rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
    product = torch.mm(rows, weight.t()) if bias is None else torch.addmm(bias, rows, weight.t())
    return product.reshape(*input.shape[:-1], weight.shape[0])


@decomposes(aten.scaled_dot_product_attention.default)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p:
        return NotImplemented
    dtype = query.dtype
    query, key, value = (part.to(torch.promote_types(dtype, torch.float32)) for part in (query, key, value))
    if enable_gqa:
        key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = query * (query.shape[-1] ** -0.5 if scale is None else scale) @ key.transpose(-2, -1)
    if is_causal:
        future = torch.arange(key.shape[-2]) > torch.arange(query.shape[-2])[:, None]
        scores = scores.masked_fill(future, -math.inf)
    if attn_mask is None:
        return (scores.softmax(-1) @ value).to(dtype)
    scores = scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    unattended = scores.amax(-1, keepdim=True) == -math.inf  # PyTorch gives zeros for a row that is all masked
    return (scores.softmax(-1) @ value).masked_fill(unattended, 0.0).to(dtype)
