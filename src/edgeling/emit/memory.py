"""Placing buffers in one arena, so that two share memory only if their lifetimes do not meet."""

import bisect
import heapq
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

ALIGNMENT = 64
_NEIGHBOURS = 200  # on average; beyond it, listing who meets whom would take quadratic time
_ROUNDS = 8


class Lifetime(NamedTuple):
    size: int
    first: int
    last: int
    """The instructions that write it first and need it last."""


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def peak_bytes(buffers: Sequence[Lifetime]) -> int:
    """The most that is live at once, which no plan can beat."""
    changes = sorted(change for size, first, last in buffers for change in ((first, size), (last + 1, -size)))
    live = peak = 0
    for _, size in changes:
        live += size
        peak = max(peak, live)
    return peak


def _neighbours(buffers: Sequence[Lifetime]) -> list[list[int]] | None:
    neighbours: list[list[int]] = [[] for _ in buffers]
    live: list[tuple[int, int]] = []
    budget = _NEIGHBOURS * len(buffers)
    for index in sorted(range(len(buffers)), key=lambda index: buffers[index].first):
        while live and live[0][0] < buffers[index].first:
            heapq.heappop(live)
        if (budget := budget - len(live)) < 0:
            return None
        for _, other in live:
            neighbours[index].append(other)
            neighbours[other].append(index)
        heapq.heappush(live, (buffers[index].last, index))
    return neighbours


def _place_in_order(buffers: Sequence[Lifetime], neighbours: list[list[int]], order: list[int]) -> list[int]:
    """Each goes to the lowest gap between the neighbours that are placed already."""
    offsets = [-1] * len(buffers)
    for index in order:
        offset = 0
        for start, other in sorted((offsets[other], other) for other in neighbours[index] if offsets[other] >= 0):
            if start - offset >= buffers[index].size:
                break
            offset = max(offset, start + buffers[other].size)
        offsets[index] = offset
    return offsets


def _place_in_time(buffers: Sequence[Lifetime]) -> list[int]:
    """As an allocator would: each takes the smallest free block that fits, and free neighbours are joined."""
    offsets, top = [0] * len(buffers), 0
    live: list[tuple[int, int]] = []
    free: list[tuple[int, int]] = []  # (size, start), sorted
    end_of: dict[int, int] = {}
    start_of: dict[int, int] = {}

    def take(start: int, end: int) -> None:
        del free[bisect.bisect_left(free, (end - start, start))], end_of[start], start_of[end]

    def release(start: int, end: int) -> None:
        if start in start_of:
            take(start := start_of[start], end_of[start])
        if end in end_of:
            take(end, end := end_of[end])
        bisect.insort(free, (end - start, start))
        end_of[start], start_of[end] = end, start

    for index in sorted(range(len(buffers)), key=lambda index: buffers[index].first):
        size, first, last = buffers[index]
        while live and live[0][0] < first:
            dead = heapq.heappop(live)[1]
            release(offsets[dead], offsets[dead] + buffers[dead].size)
        if not size:
            continue
        fitting = bisect.bisect_left(free, (size, 0))
        start = offsets[index] = free[fitting][1] if fitting < len(free) else start_of.get(top, top)
        if start in end_of:
            take(start, end := end_of[start])
            if end > start + size:
                release(start + size, end)
        top = max(top, start + size)
        heapq.heappush(live, (last, index))
    return offsets


def plan_arena(lifetimes: Sequence[Lifetime]) -> tuple[list[int], int]:
    """An offset for each buffer, and the arena's size."""
    buffers = [Lifetime(aligned(size), first, last) for size, first, last in lifetimes]

    def height(offsets: list[int]) -> int:
        return max((offset + buffer.size for offset, buffer in zip(offsets, buffers, strict=True)), default=0)

    best, floor = _place_in_time(buffers), peak_bytes(buffers)
    neighbours = _neighbours(buffers)
    priorities: list[Callable[[Lifetime], Any]] = [
        lambda buffer: (-buffer.size, buffer.first),
        lambda buffer: (buffer.first - buffer.last, -buffer.size),
        lambda buffer: -buffer.size * (buffer.last - buffer.first + 1),
    ]
    for priority in priorities:
        keys = list(map(priority, buffers))
        order = sorted(range(len(buffers)), key=keys.__getitem__)
        for _ in range(_ROUNDS):
            if neighbours is None or height(best) <= floor * 1.01:
                return best, height(best)
            offsets = _place_in_order(buffers, neighbours, order)
            best = min(best, offsets, key=height)
            # Those that ended above the floor choose first in the next round.
            above = [offset + buffer.size > floor for offset, buffer in zip(offsets, buffers, strict=True)]
            order.sort(key=above.__getitem__, reverse=True)
    return best, height(best)
