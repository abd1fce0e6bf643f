"""Comparing a cached model with transformers' own forward pass, which needs no cache."""

from typing import Any

import torch
from torch import Tensor

from ...errors import ExportError
from .cached_model import CachedModel
from .calls import call_spans

_CALL_LENGTHS = (5, 1, 1, 4, 1)
# Of the logits' spread. Rounding in float32 stays far below it, and a cache that is misread goes far above.
_MOST_ERROR = 2e-3


def trial_text(vocabulary: int, context: int) -> Tensor:
    length = min(sum(_CALL_LENGTHS), context)
    return torch.randint(vocabulary, (1, length), generator=torch.Generator().manual_seed(0))


def uncached_logits(model: Any, text: Tensor) -> Tensor:
    """[tokens, vocabulary]"""
    return model(input_ids=text, use_cache=False, return_dict=True).logits[0]


def require_agreement(cached: CachedModel, text: Tensor, expected: Tensor) -> None:
    """The text goes in runs and single tokens, after another text, which must leave no trace."""
    cached(text.flip(1)[:, : cached.chunk], torch.tensor([0]))
    spread = float(expected.std())
    for start, end in call_spans(_CALL_LENGTHS, text.shape[1], cached.chunk):
        logits = cached(text[:, start:end], torch.tensor([start]))[0]
        error = float((logits - expected[end - 1]).square().mean().sqrt())
        if not error <= _MOST_ERROR * spread:
            raise ExportError(
                f"with a static cache, its logits after {end} tokens differ from those of transformers without a "
                f"cache, by {error:.2g} where they spread by {spread:.2g}."
            )


def reaches_last_position(cached: CachedModel) -> bool:
    """A table of learned positions has an end."""
    try:
        cached(torch.zeros(1, 1, dtype=torch.int64), torch.tensor([cached.context - 1]))
    except (IndexError, RuntimeError):
        return False
    return True
