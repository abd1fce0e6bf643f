"""Runs compiled tables natively, and holds them to the answers of `tokenizers`."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tokenizers

from ..errors import InputError
from ..tasks.tokenizer import Token, Tokenizer
from . import corpus, framing
from .refusal import Unsupported
from .steps import flatten

_TEXTS = 600
_MOST_ADDED_TOKENS = 100
_OWN_WORDS = 5000


def compare_on_corpus(original: tokenizers.Tokenizer, description: dict[str, Any], tables: bytes, side: str) -> None:
    comparison = Comparison(original, Tokenizer(tables), side)
    if difference := next(comparison.differences(texts_for(original, _TEXTS)), None):
        roles = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "model": ""}
        roles |= {"post_processor": "processors", "decoder": "decoders"}
        parts = [f"{role} {part['type']}" for role, key in roles.items() for part in flatten(description[role], key)]
        raise Unsupported(f"{difference}. Its parts are {', '.join(parts)}")


def texts_for(original: tokenizers.Tokenizer, count: int, seed: int = 0) -> list[str]:
    """The corpus's edge cases, and `count` random texts."""
    draw = random.Random(seed)
    added = [token.content for _, token in sorted(original.get_added_tokens_decoder().items())]
    some_added = draw.sample(added, min(len(added), _MOST_ADDED_TOKENS))
    size = original.get_vocab_size(with_added_tokens=False)
    ids = draw.sample(range(size), min(size, max(count, _OWN_WORDS)))
    words = [word for id in ids if (word := _decoded(original, [id], False)) is not None]
    return [*corpus.fixed_texts(some_added), *itertools.islice(corpus.random_texts(seed, added, words), count)]


class Comparison:
    """The original must neither pad nor truncate. `side` is the one that the tables truncate."""

    def __init__(self, original: tokenizers.Tokenizer, native: Tokenizer, side: str = "right") -> None:
        self.original, self.native, self.side = original, native, side
        self.id_count = original.get_vocab_size(with_added_tokens=False) + len(original.get_added_tokens_decoder())
        self.second_sequence_ids = {special: _second_sequence_ids(original, special) for special in (False, True)}

    def differences(self, texts: Iterable[str]) -> Iterator[str]:
        """Each text is encoded and decoded. Every fourth is also paired with the one before, and truncated."""
        draw = random.Random(0)
        previous = ""
        for index, text in enumerate(texts):
            yield from self.of_encoding(text)
            if (encoding := _answer(self.original.encode, text)) is not None:
                yield from self.of_decoding(encoding.ids, skip_special_tokens=index % 2 == 0)
            if index % 4 == 0:
                pair, special = draw.choice((previous, previous, None)), draw.random() < 0.7
                room = draw.choice((0, draw.randint(1, 40)))
                added = self.original.num_special_tokens_to_add(pair is not None) if special else 0
                yield from self.of_encoding(text, pair, special, room and added + room)
                yield from self.of_decoding(draw.choices(range(self.id_count + 2), k=draw.randint(1, 8)), special)
            previous = text

    def of_encoding(
        self, text: str, pair: str | None = None, add_special_tokens: bool = True, most_tokens: int = 0
    ) -> Iterator[str]:
        expected = self._original_tokens(text, pair, add_special_tokens, most_tokens)
        try:
            got = self.native.tokens(text, pair, add_special_tokens, most_tokens)
        except InputError:
            got = None
        if got == expected:
            return
        given = repr(text) if pair is None else f"the pair {text!r} and {pair!r}"
        given += f", cut to {most_tokens} tokens," if most_tokens else ""
        if got is None or expected is None:
            yield f"for {given} only {'the compiled tokenizer' if got is None else 'the original'} fails"
            return
        index, tokens = next((i, two) for i, two in enumerate(itertools.zip_longest(got, expected)) if two[0] != two[1])
        yield f"for {given} token {index} is {tokens[0]}, but the original gives {tokens[1]}"

    def of_decoding(self, ids: Sequence[int], skip_special_tokens: bool) -> Iterator[str]:
        """Some of the original's decoders fail on an empty token or text. There is then nothing to compare with."""
        expected, got = _decoded(self.original, ids, skip_special_tokens), self.native.decode(ids, skip_special_tokens)
        if expected is not None and got != expected:
            yield f"the ids {ids} are decoded as {got!r}, but the original gives {expected!r}"

    def _original_tokens(
        self, text: str, pair: str | None, add_special_tokens: bool, most_tokens: int
    ) -> list[Token] | None:
        if most_tokens:
            self.original.enable_truncation(most_tokens, direction=self.side)
        try:
            encoding = _answer(self.original.encode, text, pair, add_special_tokens=add_special_tokens)
        finally:
            self.original.no_truncation()
        if encoding is None:
            return None
        byte_offsets = (_byte_offsets(text), _byte_offsets(pair or ""))
        second_text = self.second_sequence_ids[add_special_tokens] if pair is not None else set()
        columns = (encoding.ids, encoding.offsets, encoding.type_ids, encoding.special_tokens_mask)
        tokens = []
        for sequence, id, (start, end), type_id, added in zip(encoding.sequence_ids, *columns, strict=True):
            offsets = byte_offsets[sequence in second_text]
            tokens.append(Token(id, offsets[start], offsets[end], type_id, bool(added)))
        return tokens


def _second_sequence_ids(original: tokenizers.Tokenizer, add_special_tokens: bool) -> set[int | None]:
    """The sequence id of a pair's second text. It is 1, unless a later post-processor numbers the parts again."""
    framed = framing.framed_markers(original, True, add_special_tokens)
    tokens = zip(framed.sequence_ids, framed.ids, framed.special_tokens_mask, strict=True)
    return {sequence for sequence, id, added in tokens if id == 1 and not added}


def _byte_offsets(text: str) -> list[int]:
    return [0, *itertools.accumulate(len(character.encode()) for character in text)]


def _decoded(original: tokenizers.Tokenizer, ids: Sequence[int], skip_special_tokens: bool) -> str | None:
    return _answer(original.decode, ids, skip_special_tokens=skip_special_tokens)


def _answer(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """None if the library fails. It raises a plain Exception, or for a panic a class that cannot be imported."""
    try:
        return function(*arguments, **options)
    except BaseException as error:
        if type(error) is not Exception and type(error).__name__ != "PanicException":
            raise
        return None
