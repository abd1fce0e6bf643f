"""Patterns as trees, and as the programs that native/tasks/tokenizer/pattern.cpp runs."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from . import lookups, records
from .lookups import CharacterSet
from .refusal import Unsupported

MOST_INSTRUCTIONS = 1024
MOST_SETS = 32


@dataclass(frozen=True)
class Literal:
    character: str


@dataclass(frozen=True)
class OneOf:
    members: CharacterSet


@dataclass(frozen=True)
class Look:
    """Tests the next character or the last, and consumes nothing. No set has what lies outside the text."""

    members: CharacterSet
    behind: bool = False
    negated: bool = False


@dataclass(frozen=True)
class Chain:
    parts: tuple[Node, ...]


@dataclass(frozen=True)
class Choice:
    """The first that leads to a match wins."""

    options: tuple[Node, ...]


@dataclass(frozen=True)
class Repeat:
    body: Node
    least: int
    most: int | None
    lazy: bool = False


Node = Literal | OneOf | Look | Chain | Choice | Repeat

START = Look((0,), behind=True, negated=True)
END = Look((0,), negated=True)


def exactly(text: str) -> Node:
    return Chain(tuple(map(Literal, text)))


def compile_pattern(node: Node) -> records.Pattern:
    if _can_be_empty(node):
        raise Unsupported("it can match an empty text")
    program = _Program()
    program.add(node)
    program.emit(_Operation.ACCEPT)
    if len(program.sets) > MOST_SETS:
        raise Unsupported(f"it has more than {MOST_SETS} different classes of characters")
    return records.Pattern(lookups.numbers(program.instructions), lookups.set_bits(list(program.sets)))


def _can_be_empty(node: Node) -> bool:
    match node:
        case Chain(parts):
            return all(map(_can_be_empty, parts))
        case Choice(options):
            return any(map(_can_be_empty, options))
        case Repeat(body, least):
            return least == 0 or _can_be_empty(body)
    return isinstance(node, Look)


class _Operation(IntEnum):
    """An instruction's low four bits. The others are a code point, a set's number or an instruction's index."""

    ACCEPT = 1
    LITERAL = 2
    SET = 3
    AHEAD = 4
    NOT_AHEAD = 5
    BEHIND = 6
    NOT_BEHIND = 7
    PREFER_NEXT = 8
    PREFER_TARGET = 9
    JUMP_FORWARD = 10


class _Program:
    def __init__(self) -> None:
        self.instructions: list[int] = []
        self.sets: dict[CharacterSet, int] = {}

    def emit(self, operation: _Operation, operand: int = 0) -> int:
        if len(self.instructions) == MOST_INSTRUCTIONS:
            raise Unsupported(f"it needs more than {MOST_INSTRUCTIONS} instructions")
        self.instructions.append(operand << 4 | operation)
        return len(self.instructions) - 1

    def point_here(self, *jumps: int) -> None:
        for jump in jumps:
            self.instructions[jump] |= len(self.instructions) << 4

    def number_of(self, members: CharacterSet) -> int:
        return self.sets.setdefault(members, len(self.sets))

    def add(self, node: Node) -> None:
        match node:
            case Literal(character):
                self.emit(_Operation.LITERAL, ord(character))
            case OneOf(members):
                self.emit(_Operation.SET, self.number_of(members))
            case Look(members, behind=False, negated=negated):
                self.emit(_Operation.NOT_AHEAD if negated else _Operation.AHEAD, self.number_of(members))
            case Look(members, behind=True, negated=negated):
                self.emit(_Operation.NOT_BEHIND if negated else _Operation.BEHIND, self.number_of(members))
            case Chain(parts):
                for part in parts:
                    self.add(part)
            case Choice(options):
                self.add_choice(options)
            case Repeat():
                self.add_repeat(node)

    def add_choice(self, options: tuple[Node, ...]) -> None:
        exits = []
        for option in options[:-1]:
            branch = self.emit(_Operation.PREFER_NEXT)
            self.add(option)
            exits.append(self.emit(_Operation.JUMP_FORWARD))
            self.point_here(branch)
        self.add(options[-1])
        self.point_here(*exits)

    def add_repeat(self, repeat: Repeat) -> None:
        """Counted repetitions are written out. An endless one jumps back to its last copy."""
        if _can_be_empty(repeat.body) and repeat.most != 1:
            raise Unsupported("it repeats a part that can match an empty text")
        enter, loop = _Operation.PREFER_NEXT, _Operation.PREFER_TARGET
        if repeat.lazy:
            enter, loop = loop, enter
        skips = []
        last_copy = 0
        for index in range(max(repeat.least, 1) if repeat.most is None else repeat.most):
            if index >= repeat.least:
                skips.append(self.emit(enter))
            last_copy = len(self.instructions)
            self.add(repeat.body)
        if repeat.most is None:
            self.emit(loop, last_copy)
        self.point_here(*skips)
