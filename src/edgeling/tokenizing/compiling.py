"""From a tokenizer to its tables."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tokenizers

from ..errors import ExportError
from ..format import tables
from . import framing, records, steps, vocabulary
from .comparison import compare_on_corpus
from .refusal import Unsupported


def compile_tokenizer(tokenizer: Any) -> bytes:
    """The tables of a `tokenizers.Tokenizer`, a fast tokenizer of transformers, or the tokenizer.json at a path.

    They are run natively on a corpus, and must give the original's answers. Its padding and the length that it
    truncates to are left out. The side that it truncates is kept.
    """
    original = _original_of(tokenizer)
    side = getattr(tokenizer, "truncation_side", None) or (original.truncation or {}).get("direction", "right")
    try:
        with _without_padding_and_truncation(original):
            description = _describe(original)
            compiled = bytes(tables.encode(_tables_of(original, description, side), records.IDENTIFIER))
            compare_on_corpus(original, description, compiled, side)
    except Unsupported as cause:
        raise ExportError(
            f"the tokenizer cannot run on a device: {cause}. Export the model without it, and tokenize in the app."
        ) from cause
    return compiled


def _original_of(tokenizer: Any) -> tokenizers.Tokenizer:
    if isinstance(tokenizer, str | os.PathLike):
        try:
            return tokenizers.Tokenizer.from_str(Path(tokenizer).read_text(encoding="utf-8-sig"))
        except Exception as error:  # the library raises nothing narrower
            raise ExportError(f"cannot read '{tokenizer}': {error}. Give the path of a tokenizer.json.") from error
    original = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not isinstance(original, tokenizers.Tokenizer):
        raise ExportError(
            f"a {type(tokenizer).__name__} is not built on the tokenizers library, so it cannot be compiled. Give a "
            "tokenizers.Tokenizer, a fast tokenizer of transformers, or the path of a tokenizer.json."
        )
    return original


@contextlib.contextmanager
def _without_padding_and_truncation(original: tokenizers.Tokenizer) -> Iterator[None]:
    """A copy would be simpler, but is slow to make, and its scores can differ in their last bit."""
    padding, truncation = original.padding, original.truncation
    original.no_padding()
    original.no_truncation()
    try:
        yield
    finally:
        original.no_truncation()
        if truncation:
            original.enable_truncation(**truncation)
        if padding:
            original.enable_padding(**padding)


def _describe(original: tokenizers.Tokenizer) -> dict[str, Any]:
    """Its JSON as the library writes it today, with every default filled in."""
    try:
        return json.loads(original.to_str())
    except Exception as error:
        raise Unsupported(f"a part of it is written in Python ({error})") from error


def _tables_of(original: tokenizers.Tokenizer, description: dict[str, Any], side: str) -> records.Tokenizer:
    trimming = framing.trimming_of(description["post_processor"])
    spellings, token_kinds = vocabulary.spellings_and_kinds(original, description)
    return records.Tokenizer(
        version=records.VERSION,
        raw_tokens=vocabulary.added_tokens(original, normalized=False),
        normalizer=steps.of_normalizer(description["normalizer"]),
        normalized_tokens=vocabulary.added_tokens(original, normalized=True),
        pre_tokenizer=steps.of_pre_tokenizer(description["pre_tokenizer"]),
        model=vocabulary.subword_model(description["model"]),
        frames=framing.frames_of(original),
        truncates_left=side == "left",
        trims_offsets=trimming is not None,
        keeps_prefix_space=trimming is not None and trimming["add_prefix_space"],
        trimmed_characters=None if trimming is None else framing.trimmed_characters(),
        spellings=spellings,
        token_kinds=token_kinds,
        decoder=steps.of_decoder(description["decoder"]),
    )
