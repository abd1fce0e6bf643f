"""Builds the structures that native code searches in place."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import records

_DIRECT_KEYS = 128

CharacterSet = tuple[int, ...]
"""The ascending code points at which membership changes. (48, 58) is the ASCII digits, and (0,) is everything."""


def numbers(values: ArrayLike) -> records.Numbers:
    """As narrow as the largest allows."""
    words = np.ascontiguousarray(values, dtype="<u4")
    width = max(1, (int(words.max(initial=0)).bit_length() + 7) // 8)
    return records.Numbers(width, words.view(np.uint8).reshape(-1, 4)[:, :width].tobytes() + bytes(4))


def range_map(starts: ArrayLike, values: ArrayLike) -> records.RangeMap:
    """Each value holds from its start to the next. The starts ascend from 0."""
    starts, values = np.asarray(starts), np.asarray(values)
    changes = starts[1:][values[1:] != values[:-1]]
    needed = np.union1d(np.arange(_DIRECT_KEYS + 1), changes)
    return records.RangeMap(numbers(needed), numbers(values[np.searchsorted(starts, needed, side="right") - 1]))


def sparse_map(values: Mapping[int, int]) -> records.RangeMap:
    """All other keys have 0."""
    starts = sorted({0, *values, *(key + 1 for key in values)})
    return range_map(starts, [values.get(start, 0) for start in starts])


def set_bits(sets: Sequence[CharacterSet]) -> records.RangeMap:
    """For each code point, a bit for each set that has it."""
    starts = np.array(sorted({0}.union(*sets)))
    bits = np.zeros(len(starts), np.int64)
    for index, changes in enumerate(sets):
        bits |= (np.searchsorted(changes, starts, side="right") % 2).astype(np.int64) << index
    return range_map(starts, bits)


def pair_map(lefts: ArrayLike, rights: ArrayLike, values: ArrayLike) -> records.PairMap:
    lefts, rights, values = (np.asarray(column, np.int64) for column in (lefts, rights, values))
    order = np.lexsort((rights, lefts))
    starts = np.searchsorted(lefts[order], np.arange(lefts.max(initial=0) + 2))
    return records.PairMap(numbers(starts), numbers(rights[order]), numbers(values[order]))


def strings(items: Sequence[bytes]) -> records.Strings:
    return records.Strings(numbers(np.cumsum([0, *map(len, items)])), b"".join(items))


def trie(values: Mapping[str, int]) -> records.Trie:
    """Built one level at a time, for all strings at once."""
    keys = [key.encode() for key in values]
    data = np.frombuffer(b"".join(keys), np.uint8)
    lengths = np.array([len(key) for key in keys], np.int64)
    starts = np.cumsum(lengths) - lengths
    reached = np.zeros(len(keys), np.int64)
    unfinished = np.arange(len(keys))
    levels = [np.zeros(1, np.int64)]  # each node as 256 * its parent + its label
    node_count = 1
    for depth in range(lengths.max(initial=0)):
        unfinished = unfinished[lengths[unfinished] > depth]
        level, indices = np.unique(reached[unfinished] * 256 + data[starts[unfinished] + depth], return_inverse=True)
        reached[unfinished] = node_count + indices
        node_count += len(level)
        levels.append(level)
    parents, labels = np.divmod(np.concatenate(levels), 256)
    first_children = 1 + np.searchsorted(parents[1:], np.arange(node_count + 1))
    node_values = np.zeros(node_count, np.int64)
    node_values[reached] = np.array(list(values.values()), np.int64) + 1
    return records.Trie(labels.astype(np.uint8).tobytes(), numbers(first_children), numbers(node_values))
