"""Normalizers, pre-tokenizers and decoders, each as a few of the steps that native code has."""

import base64
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from . import character_maps, graphemes, lookups, pattern_syntax, probes, records
from .pattern_programs import END, START, Chain, Choice, Literal, Look, Node, OneOf, Repeat, compile_pattern, exactly
from .records import Delimiter, Scope, Step, StepKind
from .refusal import Unsupported

Part = dict[str, Any]
"""One normalizer, pre-tokenizer or decoder, as a tokenizer.json has it."""

MOST_STEPS = 256

_BYTE_LEVEL_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_WORD_PIECE_CLEANUP = {
    **{f" {mark}": mark for mark in ".?!,"},
    " ' ": "'",
    " n't": "n't",
    " 'm": "'m",
    " do not": " don't",
    **{f" {ending}": ending for ending in ("'s", "'ve", "'re")},
}
_DELIMITERS = {delimiter.name.title().replace("_", ""): delimiter for delimiter in Delimiter}


def of_normalizer(part: Part | None) -> tuple[Step, ...]:
    return _compile("normalizer", part, "normalizers", _normalizer)


def of_pre_tokenizer(part: Part | None) -> tuple[Step, ...]:
    return _compile("pre-tokenizer", part, "pretokenizers", _pre_tokenizer)


def of_decoder(part: Part | None) -> tuple[Step, ...]:
    if part is None:
        return (Step(StepKind.PREPEND, Scope.ALL_BUT_FIRST, " "),)
    return _compile("decoder", part, "decoders", _decoder)


def flatten(part: Part | None, members_key: str) -> list[Part]:
    """The members of a Sequence, at any depth."""
    if part is None:
        return []
    if part["type"] != "Sequence":
        return [part]
    return [leaf for member in part[members_key] for leaf in flatten(member, members_key)]


def _compile(
    role: str, part: Part | None, members_key: str, steps_of: Callable[[Part], list[Step] | None]
) -> tuple[Step, ...]:
    steps: list[Step] = []
    for member in flatten(part, members_key):
        try:
            found = steps_of(member)
        except Unsupported as cause:
            pattern = "".join(f" has the pattern {text!r}, and" for text in member.get("pattern", {}).values())
            raise Unsupported(f"its {role} {member['type']}{pattern or ':'} {cause}") from cause
        if found is None:
            raise Unsupported(f"its {role} {member['type']} is not supported")
        steps += found
    if len(steps) > MOST_STEPS:
        raise Unsupported(f"its {role} takes {len(steps)} steps, and the limit is {MOST_STEPS}")
    return tuple(steps)


def _normalizer(part: Part) -> list[Step] | None:
    match part["type"]:
        case "BertNormalizer":
            strip_accents = part["lowercase"] if part["strip_accents"] is None else part["strip_accents"]
            return [
                *character_maps.bert(part["clean_text"], part["handle_chinese_chars"], strip_accents, part["lowercase"])
            ]
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            return [character_maps.normal_form(part["type"])]
        case "Lowercase" | "StripAccents" | "Nmt":
            return [character_maps.plain_map(part["type"])]
        case "Strip":
            spaces = Repeat(OneOf(probes.white_space()), 1, None)
            ends = {"strip_left": Chain((START, spaces)), "strip_right": Chain((spaces, END))}
            return [_replace(pattern, "") for flag, pattern in ends.items() if part[flag]]
        case "Replace":
            return [_replace(_pattern_of(part), part["content"])]
        case "Prepend":
            return [Step(StepKind.PREPEND, text=part["prepend"])]
        case "Precompiled":
            return [_charsmap(base64.b64decode(part["precompiled_charsmap"]))]
        case "ByteLevel":
            return [Step(StepKind.WRITE_STAND_INS)]
    return None


def _pre_tokenizer(part: Part) -> list[Step] | None:
    match part["type"]:
        case "BertPreTokenizer":
            return [_split_at_white_space(), _split(OneOf(probes.punctuation()), Delimiter.ISOLATED)]
        case "WhitespaceSplit":
            return [_split_at_white_space()]
        case "Whitespace":
            word = probes.word_characters()
            other = Chain((Look(word, negated=True), OneOf((0,))))
            runs = Choice((Repeat(OneOf(word), 1, None), Repeat(other, 1, None)))
            return [_split_at_white_space(), _split(runs, Delimiter.ISOLATED)]
        case "Punctuation":
            return [_split(OneOf(probes.punctuation()), _DELIMITERS[part["behavior"]])]
        case "Digits":
            delimiter = Delimiter.ISOLATED if part["individual_digits"] else Delimiter.CONTIGUOUS
            return [_split(OneOf(probes.digits()), delimiter)]
        case "CharDelimiterSplit":
            return [_split(Literal(part["delimiter"]), Delimiter.REMOVED)]
        case "Split":
            return [_split(_pattern_of(part), _DELIMITERS[part["behavior"]], part["invert"])]
        case "ByteLevel":
            return _byte_level(part)
        case "Metaspace":
            return _metaspace(part)
    return None


def _decoder(part: Part) -> list[Step] | None:
    match part["type"]:
        case "ByteLevel":
            return [Step(StepKind.READ_STAND_INS)]
        case "ByteFallback":
            return [Step(StepKind.READ_FALLBACK_BYTES)]
        case "Fuse":
            return [Step(StepKind.FUSE)]
        case "Replace":
            return [_replace(_pattern_of(part), part["content"])]
        case "Strip":
            leading, trailing = (Repeat(Literal(part["content"]), 1, part[end]) for end in ("start", "stop"))
            ends = {"start": Chain((START, leading)), "stop": Chain((trailing, END))}
            return [_replace(pattern, "") for end, pattern in ends.items() if part[end]]
        case "Metaspace":
            marker = Literal(part["replacement"])
            dropped_at_start = [] if part["prepend_scheme"] == "never" else [_replace(marker, "", Scope.FIRST)]
            return [*dropped_at_start, _replace(marker, " ")]
        case "BPEDecoder":
            suffix = exactly(part["suffix"])
            return [_replace(suffix, " ", Scope.ALL_BUT_LAST), _replace(suffix, "", Scope.LAST)]
        case "WordPiece":
            cleanup = _WORD_PIECE_CLEANUP if part["cleanup"] else {}
            return [
                Step(StepKind.PREPEND, Scope.ALL_BUT_FIRST, " "),
                _replace(Chain((START, exactly(" " + part["prefix"]))), "", Scope.ALL_BUT_FIRST),
                *(_replace(exactly(old), new) for old, new in cleanup.items()),
            ]
    return None


def _byte_level(part: Part) -> list[Step]:
    steps = []
    if part["add_prefix_space"]:
        steps.append(Step(StepKind.PREPEND, text=" ", unless_present=True))
    if part["use_regex"]:
        steps.append(_split(pattern_syntax.parse(_BYTE_LEVEL_WORDS), Delimiter.ISOLATED))
    return [*steps, Step(StepKind.WRITE_STAND_INS)]


def _metaspace(part: Part) -> list[Step]:
    marker = part["replacement"]
    steps = [_replace(Literal(" "), marker)]
    if part["prepend_scheme"] != "never":
        scope = Scope.START_OF_TEXT if part["prepend_scheme"] == "first" else Scope.ALL
        steps.append(Step(StepKind.PREPEND, scope, marker, unless_present=True))
    if part["split"]:
        steps.append(_split(Literal(marker), Delimiter.MERGED_WITH_NEXT))
    return steps


def _charsmap(blob: bytes) -> Step:
    """The blob has the size of the trie, the trie, and then the texts."""
    (size,) = struct.unpack_from("<I", blob)
    units = np.frombuffer(blob, "<u4", size // 4, offset=4)
    charsmap = records.Charsmap(lookups.numbers(units), blob[4 + units.nbytes :], graphemes.properties())
    return Step(StepKind.CHARSMAP, charsmap=charsmap)


def _pattern_of(part: Part) -> Node:
    pattern = part["pattern"]
    return exactly(pattern["String"]) if "String" in pattern else pattern_syntax.parse(pattern["Regex"])


def _replace(pattern: Node, text: str, scope: Scope = Scope.ALL) -> Step:
    return Step(StepKind.REPLACE, scope, text, pattern=compile_pattern(pattern))


def _split(pattern: Node, delimiter: Delimiter, inverted: bool = False) -> Step:
    return Step(StepKind.SPLIT, pattern=compile_pattern(pattern), delimiter=delimiter, inverted=inverted)


def _split_at_white_space() -> Step:
    return _split(OneOf(probes.white_space()), Delimiter.REMOVED)
