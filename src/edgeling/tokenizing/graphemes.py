"""The properties that decide where a grapheme cluster ends, as the normalizer Precompiled sees them.

It shows clusters in one way only. Where one of under six bytes starts with a key of its map, it replaces all of the
cluster. So take a map with one key, and put that key and an accent after some text. The accent vanishes if a cluster
starts at the key, and stays if the key continues the text's last cluster.
"""

import enum
import functools
import struct

import numpy as np
from tokenizers import normalizers

from . import lookups, probes, records

_ACCENT, _GRAVE, _JOINER, _EMOJI, _PICTOGRAPH = "\u0301", "\u0300", "\u200d", "\U0001f600", "\u00a9"
_CONSONANT, _VIRAMA = "\u0915", "\u094d"
_SYLLABLE, _VOWEL, _TRAIL = "\uac00", "\u1161", "\u11a8"
_REPLACEMENT = "\x01"  # a control character, with which no probed line ends
_HANGUL_SYLLABLES = (0xAC00, 0xD7A4)
_UNIFORM_RANGES = ((0x3400, 0x4DC0), (0x4E00, 0xA000), (0xE000, 0xF900), (0x20000, 0x40000))
"""Ideographs and private use. The first of each stands for the rest."""


class Property(enum.IntFlag):
    CONTROL = enum.auto()
    ATTACHES = enum.auto()
    PREPENDS = enum.auto()
    PICTOGRAPH = enum.auto()
    EXTENDS_PICTOGRAPH = enum.auto()
    CONSONANT = enum.auto()
    LINKS_CONSONANTS = enum.auto()
    EXTENDS_CONSONANT = enum.auto()
    HANGUL_LEAD = enum.auto()
    TAKES_VOWEL = enum.auto()
    TAKES_TRAIL = enum.auto()
    HANGUL_SYLLABLE = enum.auto()


@functools.cache
def properties() -> records.RangeMap:
    codes = probes.probed_codes()
    for start, end in _UNIFORM_RANGES:
        codes = codes[(codes <= start) | (codes >= end)]

    def continued(among: np.ndarray, before: str, after: str, key: str) -> np.ndarray:
        """For which characters the key continues the cluster of `before`, the character and `after`."""
        found = np.zeros(len(codes), bool)
        found[among] = _last_survives(key, before, codes[among], after + key + _ACCENT)
        return found

    in_line = ~np.isin(codes, (ord("\n"), ord("\r")))
    printable = continued(in_line, "", "", _GRAVE)
    # What attaches to a letter vanishes with it, since one byte and any character make a short cluster.
    others = printable & (codes != ord("a"))
    attaches = np.zeros(len(codes), bool)
    attaches[others] = ~_last_survives("a", "a", codes[others], "")
    takes_vowel = continued(printable, "", "", _VOWEL)
    prepends = continued(takes_vowel, "", "", _PICTOGRAPH)
    bases = printable & ~attaches & ~prepends
    found = {
        Property.CONTROL: ~printable,
        Property.ATTACHES: attaches,
        Property.PREPENDS: prepends,
        Property.PICTOGRAPH: continued(bases, "", _JOINER, _PICTOGRAPH),
        Property.EXTENDS_PICTOGRAPH: continued(attaches, _EMOJI, _JOINER, _PICTOGRAPH),
        Property.CONSONANT: continued(bases, "", _VIRAMA, _CONSONANT),
        Property.LINKS_CONSONANTS: continued(attaches, _CONSONANT, "", _CONSONANT),
        Property.EXTENDS_CONSONANT: continued(attaches, _CONSONANT + _VIRAMA, "", _CONSONANT),
        Property.HANGUL_LEAD: continued(takes_vowel & bases, "", "", _SYLLABLE),
        Property.TAKES_VOWEL: takes_vowel & bases,
        Property.TAKES_TRAIL: continued(bases, "", "", _TRAIL),
        Property.HANGUL_SYLLABLE: (codes >= _HANGUL_SYLLABLES[0]) & (codes < _HANGUL_SYLLABLES[1]),
    }
    return lookups.range_map(codes, sum(members * int(flag) for flag, members in found.items()))


def _last_survives(key: str, before: str, codes: np.ndarray, after: str) -> np.ndarray:
    """Puts each character in a line between two texts, and tells whether the line's last character is still there."""
    if not len(codes):
        return np.zeros(0, bool)
    lines = np.tile(probes.codes_of(f"{before}?{after}\n"), (len(codes), 1))
    lines[:, len(before)] = codes
    result = probes.codes_of(_one_key_map(key).normalize_str(probes.text_of(lines)))
    return result[np.flatnonzero(result == ord("\n")) - 1] != ord(_REPLACEMENT)


def _one_key_map(key: str) -> normalizers.Precompiled:
    """A double-array trie that gives each level a block of 256 units. charsmap.cpp describes a unit."""
    has_value, is_value = 1 << 8, 1 << 31
    labels = key.encode()
    units = np.full(256 * (len(labels) + 2), is_value, "<u4")
    units[0] = 256 << 10
    for depth, label in enumerate(labels, start=1):
        index, next_block = 256 * depth + label, 256 * (depth + 1)
        units[index] = (index ^ next_block) << 10 | label | (has_value if depth == len(labels) else 0)
    return normalizers.Precompiled(struct.pack("<I", units.nbytes) + units.tobytes() + f"{_REPLACEMENT}\0".encode())
