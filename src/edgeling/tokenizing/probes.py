"""Facts about characters, found by asking the installed `tokenizers`.

Its normalizers, its pre-tokenizers and its two engines for regular expressions each follow another version of Unicode,
and none need follow Python's. So each fact is taken from the very part that uses it, by running that part on a text
of all characters.
"""

import functools
from collections.abc import Iterable

import numpy as np
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from .lookups import CharacterSet
from .refusal import Unsupported

FIRST_SAMPLED = 0x40000
"""From here on Unicode has only tags, variation selectors and private use, so a few code points stand for the rest."""

_SEPARATOR = "\u01c0"  # a letter without case, which is in no decomposition


def text_of(codes: np.ndarray) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le")


def codes_of(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.int64)


@functools.cache
def probed_codes(exhaustive: bool = False) -> np.ndarray:
    """Ascending. Each stands for all code points up to the next."""
    if exhaustive:
        return np.r_[0:0xD800, 0xE000:0x110000]
    planes = np.arange(FIRST_SAMPLED, 0x110000, 0x10000)
    samples = np.unique(np.r_[planes, planes + 0xFFFE, 0xE0000:0xE1001])
    return np.r_[0:0xD800, 0xE000:FIRST_SAMPLED, samples]


def set_of(members: np.ndarray, codes: np.ndarray) -> CharacterSet:
    """From a truth value for each of the codes."""
    return tuple(codes[np.diff(members, prepend=False)].tolist())


def _missing_from(kept: str, codes: np.ndarray) -> CharacterSet:
    return set_of(~np.isin(codes, codes_of(kept), kind="table"), codes)


@functools.cache
def matched_by(expression: str, exhaustive: bool) -> CharacterSet:
    """The characters that a regular expression for one character matches, in Split and Replace."""
    codes = probed_codes(exhaustive)
    remover = normalizers.Replace(tokenizers.Regex(f"(?:{expression})+"), "")
    return _missing_from(remover.normalize_str(text_of(codes)), codes)


def _pieces(splitter: pre_tokenizers.PreTokenizer, text: str) -> list[str]:
    pieces = tokenizers.PreTokenizedString(text)
    splitter.pre_tokenize(pieces)
    return [piece for piece, _, _ in pieces.get_splits(offset_type="byte")]


def _removed_by(splitter: pre_tokenizers.PreTokenizer) -> CharacterSet:
    return _missing_from("".join(_pieces(splitter, text_of(probed_codes()))), probed_codes())


def _kept_with(splitter: pre_tokenizers.PreTokenizer, member: str) -> CharacterSet:
    """The characters that stay in one piece with `member`, for a splitter that cuts where the kind changes."""
    pieces = _pieces(splitter, text_of(probed_codes()))
    alike = "".join(piece for piece in pieces if len(_pieces(splitter, member + piece[0])) == 1)
    return set_of(np.isin(probed_codes(), codes_of(alike), kind="table"), probed_codes())


@functools.cache
def white_space() -> CharacterSet:
    return _removed_by(pre_tokenizers.WhitespaceSplit())


@functools.cache
def punctuation() -> CharacterSet:
    return _removed_by(pre_tokenizers.Punctuation("removed"))


@functools.cache
def digits() -> CharacterSet:
    return _kept_with(pre_tokenizers.Digits(individual_digits=False), "0")


@functools.cache
def word_characters() -> CharacterSet:
    """As the pre-tokenizer Whitespace and the added tokens' flag single_word see them."""
    return _kept_with(pre_tokenizers.Whitespace(), "a")


def changed_by(normalizer: normalizers.Normalizer, characters: Iterable[str], before: str = "") -> dict[str, str]:
    """What it makes of each character that it changes, which stands alone or after the text `before`."""
    inputs = [character for character in characters if character != _SEPARATOR]
    outputs = normalizer.normalize_str(before + (_SEPARATOR + before).join(inputs)).split(_SEPARATOR)
    if len(outputs) != len(inputs):
        raise Unsupported(f"{normalizer} does not treat each character by itself")
    return {given: made for given, made in zip(inputs, outputs, strict=True) if made != before + given}
