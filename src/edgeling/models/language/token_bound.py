"""The fewest tokens that a text can have, found without tokenizing it.

No token stands for more bytes than the vocabulary's longest, so a text has at least its bytes divided by that length.
This holds only for the bytes that reach a token, and a tokenizer may drop some: white space, or letters that it does
not know. So each of its steps is looked at, and the bytes that it might drop are not counted. If a step is not known
here, there is no bound, and the text is simply tokenized.
"""

import json
import unicodedata
from collections.abc import Collection
from typing import Any

from ...format.language import TokenBound
from .byte_letters import as_letters

Step = dict[str, Any]
"""A normalizer or a pre-tokenizer, as tokenizer.json describes it."""

_LAST_SPACE = 0x3000  # Unicode has no white space beyond it.
_SPACE_BYTES = frozenset("".join(filter(str.isspace, map(chr, range(_LAST_SPACE + 1)))).encode())
_NON_ASCII_BYTES = frozenset(range(0x80, 0x100))
_SPACE_MARK = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece writes a space so.
_NORMAL_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
# A normal form joins at most four characters, of at most four bytes each, into one.
_MOST_BYTES_NORMALIZED_TO_ONE = 16


def token_bound(tokenizer: Any, text: str | None = None) -> TokenBound:
    """For a `tokenizers.Tokenizer`. It holds for every text, or if one is given for that, and may then be tighter."""
    model = tokenizer.model
    # Other models can make one "unknown" token of a word of any length.
    if type(model).__name__ != "BPE" or model.continuing_subword_prefix or model.end_of_word_suffix:
        return TokenBound()
    steps = [*_steps(tokenizer.normalizer), *_steps(tokenizer.pre_tokenizer)]
    form = steps.pop(0)["type"] if steps and steps[0]["type"] in _NORMAL_FORMS else None
    dropped = _dropped_bytes(tokenizer, steps)
    if dropped is None or tokenizer.truncation:
        return TokenBound()
    longest = _longest_token(tokenizer, _is_byte_level(steps))
    if form and (text is None or not unicodedata.is_normalized(form, text)):
        if dropped:  # The normal form may turn a counted byte into a dropped one.
            return TokenBound()
        longest *= _MOST_BYTES_NORMALIZED_TO_ONE
    return TokenBound(longest, bytes(sorted(dropped)))


def _steps(component: Any) -> list[Step]:
    def flattened(step: Step) -> list[Step]:
        if step["type"] != "Sequence":
            return [step]
        inner = step.get("normalizers") or step.get("pretokenizers") or []
        return [leaf for each in inner for leaf in flattened(each)]

    return [] if component is None else flattened(json.loads(component.__getstate__()))


def _is_byte_level(steps: list[Step]) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps)


def _dropped_bytes(tokenizer: Any, steps: list[Step]) -> set[int] | None:
    """The byte values that may end up in no token, or in a token that takes any number of them. None if not known."""
    dropped = _unknown_bytes(tokenizer, _is_byte_level(steps))
    for position, step in enumerate(steps):
        by_step = _dropped_by(step)
        # A byte-level step renames the bytes, so what a later step does to them cannot be told from its settings.
        if by_step is None or (step["type"] == "ByteLevel" and position != len(steps) - 1):
            return None
        dropped.update(by_step)
    if any(token.lstrip or token.rstrip for token in tokenizer.get_added_tokens_decoder().values()):
        dropped |= _SPACE_BYTES
    if dropped & set(_SPACE_MARK.encode()):
        dropped.add(ord(" "))
    return dropped


def _dropped_by(step: Step) -> Collection[int] | None:
    match step:
        case {"type": "ByteLevel" | "Digits" | "Prepend"}:
            return ()
        case {"type": "Split" | "Punctuation", "behavior": behavior} if behavior != "Removed":
            return ()
        case {"type": "Metaspace", "replacement": mark} | {
            "type": "Replace",
            "pattern": {"String": " "},
            "content": mark,
        }:
            return () if mark == _SPACE_MARK else b" "
        case {"type": "Replace", "pattern": {"String": replaced}}:
            return replaced.encode()
        case {"type": "Strip" | "Whitespace" | "WhitespaceSplit"}:
            return _SPACE_BYTES
        case {"type": "StripAccents"}:
            return _NON_ASCII_BYTES
    return None


def _unknown_bytes(tokenizer: Any, byte_level: bool) -> set[int]:
    def is_known(token: str) -> bool:
        return tokenizer.model.token_to_id(token) is not None

    if byte_level:
        return {byte for byte in range(256) if not is_known(as_letters(bytes([byte])))}
    if tokenizer.model.byte_fallback and all(is_known(f"<0x{byte:02X}>") for byte in range(256)):
        return set()
    return {byte for byte in range(0x80) if not is_known(chr(byte))} | _NON_ASCII_BYTES


def _longest_token(tokenizer: Any, byte_level: bool) -> int:
    """In bytes of the text."""
    vocabulary = tokenizer.get_vocab(with_added_tokens=False)
    lengths = [len(token) if byte_level else len(token.encode()) for token in vocabulary]
    for token in tokenizer.get_added_tokens_decoder().values():
        lengths.append(len(token.content.encode()))
        if token.normalized and tokenizer.normalizer:  # It is then looked for in its normalized form.
            lengths.append(len(tokenizer.normalizer.normalize_str(token.content).encode()))
    return max(lengths, default=1)
