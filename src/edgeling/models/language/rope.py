"""Rotary position embeddings: the angle that each pair of features turns by per position."""

import math
from dataclasses import dataclass

import torch

from ...errors import ExportError
from .settings import Settings

_MOST_FEATURES = 4096


@dataclass(frozen=True)
class Rope:
    frequencies: tuple[float, ...]
    """Radians per position, for each pair. They are computed in float32, as they were in training."""
    reach: int | None = None
    """The positions that the model was made for, if that is known."""


def _llama3(plain: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Slow pairs are slowed by the factor, fast ones are kept, and those between are blended."""
    low, high = settings.number("low_freq_factor"), settings.number("high_freq_factor")
    if high <= low:
        raise settings.invalid("high_freq_factor", "more than 'low_freq_factor'")
    turns = settings.count("original_max_position_embeddings") / (2 * math.pi / plain)
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    return (1 - kept) * plain / settings.number("factor") + kept * plain


def read_rope(settings: Settings, head_dim: int, trained: int | None) -> Rope:
    """`settings` are as transformers' `rope_parameters`, and `trained` is its `max_position_embeddings`."""
    if head_dim % 2 or head_dim > _MOST_FEATURES:
        raise ExportError(
            f"by {settings.origin}, a head has {head_dim} features, but it must have an even number up to "
            f"{_MOST_FEATURES}. Correct the width or the heads."
        )
    if (theta := settings.number("rope_theta")) <= 1:
        raise settings.invalid("rope_theta", "more than 1")
    plain = 1 / theta ** (torch.arange(0, head_dim, 2, dtype=torch.float32) / head_dim)
    frequencies = _llama3(plain, settings) if settings.get("rope_type") == "llama3" else plain
    return Rope(tuple(frequencies.tolist()), reach=trained)
