"""One vector for a text, from one for each of its tokens. The padding follows the tokens."""

from collections.abc import Callable

import torch
from torch import Tensor


def _weighted_sum(tokens: Tensor, weights: Tensor) -> Tensor:
    return (tokens * weights).sum(1)


def _places(mask: Tensor) -> Tensor:
    """1 for the first token, 2 for the second, and 0 for padding."""
    return mask.cumsum(1) * mask


def _last(tokens: Tensor, mask: Tensor) -> Tensor:
    return _weighted_sum(tokens, (_places(mask) == mask.sum(1, keepdim=True)).to(tokens.dtype))


POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask: tokens[:, 0],
    "max": lambda tokens, mask: torch.where(mask > 0, tokens, -torch.inf).amax(1),
    "mean": lambda tokens, mask: _weighted_sum(tokens, mask) / mask.sum(1),
    "mean-sqrt": lambda tokens, mask: _weighted_sum(tokens, mask) / mask.sum(1).sqrt(),
    "weighted-mean": lambda tokens, mask: _weighted_sum(tokens, _places(mask)) / _places(mask).sum(1),
    "last": _last,
}
"""Each takes the tokens as [batch, length, size], and the mask as floats [1, length, 1]."""
