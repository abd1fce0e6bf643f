"""Reads a regular expression in the syntax of Oniguruma, which `tokenizers` uses for Split and Replace.

Only the structure is read here. What a class such as [^\\s\\p{L}] holds is asked of Oniguruma itself.
"""

import itertools
import re

from . import probes
from .lookups import CharacterSet
from .pattern_programs import END, START, Chain, Choice, Literal, Look, Node, OneOf, Repeat
from .refusal import Unsupported

_NOT_NEWLINE = (0, ord("\n"), ord("\n") + 1)
_ANCHORS: dict[str, Node] = {
    r"\A": START,
    r"\z": END,
    "$": Look(_NOT_NEWLINE, negated=True),
    "^": Choice((START, Chain((Look(_NOT_NEWLINE, behind=True, negated=True), Look((0,)))))),
}
_CONTROL_ESCAPES = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "a": "\a", "e": "\x1b"}
_CODE_ESCAPE = r"\\x\{([0-9a-fA-F]+)\}|\\x([0-7][0-9a-fA-F])|\\u([0-9a-fA-F]{4})"
_LIGATURES = ("ff", "fi", "fl", "ss", "st")
"""Where case is ignored, these also match a single character, such as the German sharp s."""


def parse(expression: str) -> Node:
    """It must be one that Oniguruma accepts."""
    parser = _Parser(expression)
    node = parser.choice(ignore_case=False)
    if parser.position < len(expression):
        raise parser.refuse()
    return node


def _code_of(escape: re.Match[str]) -> int:
    return int(escape[1] or escape[2] or escape[3], 16)


class _Parser:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.position = 0
        named = [*map(ord, expression), *map(_code_of, re.finditer(_CODE_ESCAPE, expression))]
        self.names_rare_planes = max(named, default=0) >= probes.FIRST_SAMPLED

    def take(self, syntax: str) -> re.Match[str] | None:
        if found := re.compile(syntax, re.DOTALL).match(self.expression, self.position):
            self.position = found.end()
        return found

    def refuse(self) -> Unsupported:
        return Unsupported(f"'{self.expression[self.position :][:8]}' at character {self.position} is not supported")

    def choice(self, ignore_case: bool) -> Node:
        options = [self.chain(ignore_case)]
        while self.take(r"\|"):
            options.append(self.chain(ignore_case))
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def chain(self, ignore_case: bool) -> Node:
        parts, spellings = [], []
        while not self.take(r"(?=[|)]|\Z)"):
            start = self.position
            if flag := self.take(r"\(\?(-?)i\)"):
                parts.append(self.choice(ignore_case=not flag[1]))  # it holds to the end of the enclosing group
            else:
                parts.append(self.repeated(self.atom(ignore_case)))
            spellings.append(self.expression[start : self.position].lower())
        if ignore_case and any(first + second in _LIGATURES for first, second in itertools.pairwise(spellings)):
            raise Unsupported("it ignores the case of two letters that one ligature also matches")
        return parts[0] if len(parts) == 1 else Chain(tuple(parts))

    def repeated(self, node: Node) -> Node:
        while True:
            if sign := self.take(r"([?*+])([?+]?)"):
                least, most = {"?": (0, 1), "*": (0, None), "+": (1, None)}[sign[1]]
                node = _possessive(node, least, most) if sign[2] == "+" else Repeat(node, least, most, sign[2] == "?")
            elif count := self.take(r"\{([0-9]+)\}"):
                node = Repeat(node, int(count[1]), int(count[1]))
            elif counts := self.take(r"\{(?!,\})([0-9]*),([0-9]*)\}(\??)"):
                least, most = int(counts[1] or 0), int(counts[2]) if counts[2] else None
                if most is not None and most < least:
                    raise Unsupported(f"the counts in {counts[0]} descend")
                node = Repeat(node, least, most, lazy=bool(counts[3]))
            else:
                return node

    def atom(self, ignore_case: bool) -> Node:
        if anchor := self.take(r"\\A|\\z|[$^]"):
            return _ANCHORS[anchor[0]]
        if look := self.take(r"\(\?(<?)([=!])"):
            members = _members(self.rest_of_group(ignore_case), "it looks around at more than one character")
            return Look(members, behind=bool(look[1]), negated=look[2] == "!")
        if flag := self.take(r"\(\?(-?)i:"):
            return self.rest_of_group(ignore_case=not flag[1])
        if self.take(r"\(\?:|\(\?<\w+>|\((?![?*])"):
            return self.rest_of_group(ignore_case)
        if named := self.take(r"\.|\\[sSdDwWhH]|\\[pP]\{[^}]*\}"):
            if ignore_case and named[0][:2] in (r"\p", r"\P"):
                raise Unsupported(f"it ignores the case of {named[0]}")
            return OneOf(probes.matched_by(named[0], False))
        if self.take(r"(?=\[)"):
            return self.bracketed_class(ignore_case)
        character = self.literal()
        if ignore_case and not character.isascii() and character.casefold() != character.upper():
            raise Unsupported(f"it ignores the case of '{character}', which is not ASCII")
        if ignore_case and character.isascii() and character.isalpha():
            return OneOf(probes.matched_by(f"(?i:[{character}])", False))
        return Literal(character)

    def rest_of_group(self, ignore_case: bool) -> Node:
        node = self.choice(ignore_case)
        if not self.take(r"\)"):
            raise self.refuse()
        return node

    def bracketed_class(self, ignore_case: bool) -> Node:
        start, depth = self.position, 0
        while depth or self.position == start:
            if self.take(r"\[\^?\]?"):
                depth += 1
            elif self.take(r"\]"):
                depth -= 1
            elif not self.take(r"\\?."):
                raise self.refuse()
        text = self.expression[start : self.position]
        if ignore_case and not re.fullmatch(r"\[[0-9A-Za-z'_-]+\]", text):
            raise Unsupported(f"it ignores the case of {text}, which has more than ASCII letters and digits")
        return OneOf(probes.matched_by(f"(?i:{text})" if ignore_case else text, self.names_rare_planes))

    def literal(self) -> str:
        if escape := self.take(_CODE_ESCAPE):
            if _code_of(escape) > 0x10FFFF:
                raise Unsupported(f"{escape[0]} is no character")
            return chr(_code_of(escape))
        if escape := self.take(r"\\([tnvfrae])"):
            return _CONTROL_ESCAPES[escape[1]]
        if plain := self.take(r"\\[^0-9A-Za-z]|[^\\(?*+]"):
            return plain[0][-1]
        raise self.refuse()


def _members(node: Node, otherwise: str) -> CharacterSet:
    match node:
        case OneOf(members):
            return members
        case Literal(character):
            return (ord(character), ord(character) + 1)
    raise Unsupported(otherwise)


def _possessive(node: Node, least: int, most: int | None) -> Node:
    """It gives nothing back. So it stops only at its limit, or where no more of its characters follow."""
    no_more = Look(_members(node, "it repeats more than one character possessively"), negated=True)
    return Choice((node, no_more)) if most == 1 else Chain((Repeat(node, least, None), no_more))
