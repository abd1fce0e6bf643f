"""An encoder-decoder model as a command's source."""

import contextlib
import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim

from ...errors import ExportError
from ...frontend import Example
from ..language.agreement import reaches_last_position, require_agreement, trial_text
from ..language.families import requiring_every_length
from ..sources.source import Source
from .decoder import CachedDecoder

log = logging.getLogger(__name__)

_EXAMPLE_TOKENS = 3
_INT8_RECIPES = ("int8-grouped", "int8-dynamic")  # The more exact first. Neither needs calibration data.


def tell_of_encoder_alone(family: str, cause: str) -> None:
    log.warning(f"Taking only the encoder of this model of the family '{family}', and leaving out its decoder: {cause}")


@dataclass(frozen=True, kw_only=True)
class EncoderDecoderSource(Source):
    family: str
    encoder_alone: Source

    def recipe_name(self, given: str, offered: Collection[str]) -> str:
        return next((name for name in _INT8_RECIPES if given == "int8" and name in offered), given)

    def reduced(self, cause: str) -> Source:
        tell_of_encoder_alone(self.family, cause)
        return self.encoder_alone

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        return requiring_every_length()


def decode_example(decoder: CachedDecoder, vocabulary: int) -> Example:
    tokens = trial_text(vocabulary, min(_EXAMPLE_TOKENS, decoder.chunk))
    shapes = {"tokens": {1: Dim("length", min=1, max=decoder.chunk)}, "start": None}
    return Example((tokens, torch.zeros(1, dtype=torch.int64)), {}, shapes)


def require_cached_agreement(decoder: CachedDecoder, encoded: Tensor, source: dict[str, Any]) -> int:
    """Compares with transformers' forward pass without a cache, and gives the size of the vocabulary.

    `encoded` is the encoder's output for the keyword inputs `source`. The decoder's state is left as it was made.
    """
    vocabulary = decoder.model.get_output_embeddings().weight.shape[0]
    text = trial_text(vocabulary, decoder.context)
    # An answer holds no padding, and some families would not count its position without a cache.
    if (padding := getattr(decoder.model.config, "pad_token_id", None)) is not None:
        text = torch.where(text == padding, (text + 1) % vocabulary, text)
    expected = decoder.model(**source, decoder_input_ids=text, use_cache=False, return_dict=True).logits[0]
    decoder.remember(-encoded.flip(1))  # Another source, which must leave no trace.
    decoder.remember(encoded)
    cached: Any = decoder
    require_agreement(cached, text, expected)
    if not reaches_last_position(cached):
        raise ExportError(f"its decoder has no positions for {decoder.context} tokens. Ask for less by --max-context.")
    decoder.forget()
    return vocabulary
