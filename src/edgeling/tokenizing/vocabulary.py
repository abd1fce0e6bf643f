"""The tables that hold tokens: the model, the added tokens, and each id's spelling."""

from typing import Any

import numpy as np
import tokenizers

from . import lookups, probes, records
from .records import ABSENT, ModelKind, SubwordModel, TokenKind
from .refusal import Unsupported

MOST_IDS = 1 << 24
_UNKNOWN_PENALTY = 10.0
"""In Unigram, an unknown character scores this much below the rarest token."""


def ids_by_token(model: dict[str, Any]) -> dict[str, int]:
    if model["type"] == "Unigram":
        return {token: index for index, (token, _) in enumerate(model["vocab"])}
    return model["vocab"]


def subword_model(model: dict[str, Any]) -> SubwordModel:
    ids = ids_by_token(model)
    match model["type"]:
        case "WordLevel":
            unknown = ids.get(model["unk_token"], ABSENT)
            return SubwordModel(ModelKind.WORD_LEVEL, lookups.trie(ids), unknown, prefers_whole_words=True)
        case "WordPiece":
            return SubwordModel(
                ModelKind.WORD_PIECE,
                lookups.trie(ids),
                ids.get(model["unk_token"], ABSENT),
                prefix=model["continuing_subword_prefix"],
                longest_word=min(model["max_input_chars_per_word"], ABSENT),
            )
        case "BPE":
            return _byte_pairs(model, ids)
        case "Unigram":
            return _unigram(model, ids)
    raise Unsupported(f"its model {model['type']} is not supported")


def _byte_pairs(model: dict[str, Any], ids: dict[str, int]) -> SubwordModel:
    prefix, suffix = model["continuing_subword_prefix"] or "", model["end_of_word_suffix"] or ""
    if model["dropout"]:
        raise Unsupported("its model BPE has dropout, which makes its tokens random")
    if model["byte_fallback"] and (prefix or suffix):
        raise Unsupported("its model BPE has byte_fallback together with a prefix or a suffix")
    longest_start = len(prefix) + 1 + len(suffix)
    looked_up = ids if model["ignore_merges"] else {key: id for key, id in ids.items() if len(key) <= longest_start}
    merges = model["merges"]
    lefts, rights = [ids[left] for left, _ in merges], [ids[right] for _, right in merges]
    return SubwordModel(
        ModelKind.BYTE_PAIRS,
        lookups.trie(looked_up),
        ids.get(model["unk_token"], ABSENT),
        _fallback_ids(model, ids),
        prefix,
        suffix,
        merge_ranks=lookups.pair_map(lefts, rights, np.arange(len(merges))),
        merged_ids=lookups.numbers([ids[left + right[len(prefix) :]] for left, right in merges]),
        fuses_unknown=model["fuse_unk"],
        prefers_whole_words=model["ignore_merges"],
        drops_unknown=model["unk_token"] is None,
    )


def _unigram(model: dict[str, Any], ids: dict[str, int]) -> SubwordModel:
    scores = np.array([score for _, score in model["vocab"]], "<f8")
    return SubwordModel(
        ModelKind.UNIGRAM,
        lookups.trie(ids),
        ABSENT if model["unk_id"] is None else model["unk_id"],
        _fallback_ids(model, ids),
        scores=scores.tobytes(),
        unknown_score=float(scores.min(initial=np.inf)) - _UNKNOWN_PENALTY,
    )


def _fallback_ids(model: dict[str, Any], ids: dict[str, int]) -> records.Numbers | None:
    if not model["byte_fallback"]:
        return None
    return lookups.numbers([ids.get(f"<0x{byte:02X}>", -1) + 1 for byte in range(256)])


def added_tokens(original: tokenizers.Tokenizer, normalized: bool) -> records.AddedTokens | None:
    """Those that are searched for in the normalized text, or those that are searched for in the raw one."""
    tokens = {id: token for id, token in original.get_added_tokens_decoder().items() if token.normalized == normalized}
    if not tokens:
        return None
    normalizer = original.normalizer if normalized else None
    values: dict[str, int] = {}
    for id, token in sorted(tokens.items()):
        text = token.content if normalizer is None else normalizer.normalize_str(token.content)
        if not text or text in values:
            raise Unsupported(f"its added token {token.content!r} is normalized to nothing, or to another added token")
        flags = (token.single_word, token.lstrip, token.rstrip, token.special and original.encode_special_tokens)
        values[text] = id << len(flags) | sum(flag << bit for bit, flag in enumerate(flags))
    spaces = probes.white_space() if any(token.lstrip or token.rstrip for token in tokens.values()) else ()
    words = probes.word_characters() if any(token.single_word for token in tokens.values()) else ()
    return records.AddedTokens(lookups.trie(values), lookups.set_bits([spaces, words]))


def spellings_and_kinds(
    original: tokenizers.Tokenizer, description: dict[str, Any]
) -> tuple[records.Strings, records.RangeMap]:
    """What decoding starts from, by id."""
    model, added = description["model"], original.get_added_tokens_decoder()
    count = max([*ids_by_token(model).values(), *added], default=-1) + 1
    if count > MOST_IDS:
        raise Unsupported(f"it has the id {count - 1}, and ids must be below {MOST_IDS}")
    spellings = [original.id_to_token(id) for id in range(count)]
    special = {token.content for token in added.values() if token.special}
    kinds = [
        TokenKind.MISSING if spelling is None else TokenKind.SPECIAL if spelling in special else TokenKind.ORDINARY
        for spelling in [*spellings, None]
    ]
    encoded = [(spelling or "").encode() for spelling in spellings]
    return lookups.strings(encoded), lookups.range_map(np.arange(count + 1), np.array(kinds, np.int64))
