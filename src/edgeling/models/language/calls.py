"""Cutting a text into the calls that feed it."""

import itertools


def call_spans(lengths: tuple[int, ...], total: int, chunk: int) -> list[tuple[int, int]]:
    """The start and end of each call, for runs of these lengths, within `total` tokens and `chunk` to a call."""
    runs = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    starts = [start for first, end in runs for start in range(first, min(end, total), chunk)]
    return list(itertools.pairwise([*starts, min(sum(lengths), total)]))
