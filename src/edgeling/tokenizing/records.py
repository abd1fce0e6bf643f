"""A tokenizer's tables, as one flatbuffer. native/tasks/tokenizer reads the fields by their position."""

from dataclasses import dataclass
from enum import IntEnum

from ..format.tables import Float64, UInt8, UInt32

IDENTIFIER = b"ELTK"
VERSION = 1
ABSENT = 0xFFFFFFFF
"""In place of an id."""


@dataclass(frozen=True)
class Numbers:
    width: UInt8
    data: bytes
    """Little-endian numbers of `width` bytes, and then four spare bytes."""


@dataclass(frozen=True)
class RangeMap:
    """A key has the value of the last start that is not above it. The first 128 starts are 0 to 127."""

    starts: Numbers
    values: Numbers


@dataclass(frozen=True)
class PairMap:
    starts: Numbers
    """For each left number, where its pairs begin; and then where the last ones end."""
    rights: Numbers
    values: Numbers


@dataclass(frozen=True)
class Strings:
    starts: Numbers
    data: bytes


@dataclass(frozen=True)
class Trie:
    """Its nodes are numbered level by level, from the root."""

    labels: bytes
    first_children: Numbers
    """A node's children end where those of the next node begin."""
    values: Numbers
    """Plus one. It is 0 where no string ends."""


@dataclass(frozen=True)
class Pattern:
    program: Numbers
    sets: RangeMap
    """For each code point, a bit for each of the program's sets that has it."""


@dataclass(frozen=True)
class NormalForm:
    decomposition_indices: RangeMap
    decompositions: Strings
    classes: RangeMap
    composes: bool
    seconds: RangeMap | None = None
    """Numbers the characters that compose with an earlier one, from 1."""
    compositions: PairMap | None = None
    """From that number and the earlier character."""


@dataclass(frozen=True)
class Charsmap:
    """SentencePiece's double-array trie and its texts, unchanged."""

    units: Numbers
    texts: bytes
    graphemes: RangeMap


class StepKind(IntEnum):
    MAP = 0
    """Each character becomes its image. Index 0 leaves it, and the byte 0xFF in an image is the character itself."""
    NORMAL_FORM = 1
    CHARSMAP = 2
    REPLACE = 3
    """Each match of `pattern` becomes `text`."""
    PREPEND = 4
    """Puts `text` first. With `unless_present`, not if the piece starts with its first character."""
    SPLIT = 5
    """At the matches of `pattern`, or with `inverted` at what lies between them."""
    WRITE_STAND_INS = 6
    """Each byte of UTF-8 becomes the character that a byte-level vocabulary has for it."""
    READ_STAND_INS = 7
    READ_FALLBACK_BYTES = 8
    """Pieces such as <0x0A> become bytes."""
    FUSE = 9
    """All pieces become one."""


class Scope(IntEnum):
    """Which pieces a step changes."""

    ALL = 0
    FIRST = 1
    ALL_BUT_FIRST = 2
    LAST = 3
    ALL_BUT_LAST = 4
    START_OF_TEXT = 5


class Delimiter(IntEnum):
    """What a split does with its delimiters."""

    REMOVED = 0
    ISOLATED = 1
    MERGED_WITH_PREVIOUS = 2
    MERGED_WITH_NEXT = 3
    CONTIGUOUS = 4


@dataclass(frozen=True)
class Step:
    kind: UInt8
    scope: UInt8 = Scope.ALL
    text: str | None = None
    unless_present: bool = False
    pattern: Pattern | None = None
    delimiter: UInt8 = Delimiter.REMOVED
    inverted: bool = False
    image_indices: RangeMap | None = None
    images: Strings | None = None
    normal_form: NormalForm | None = None
    charsmap: Charsmap | None = None


@dataclass(frozen=True)
class AddedTokens:
    trie: Trie
    """To the id, above four flags: single word, takes space before, takes space after, left as text."""
    classes: RangeMap | None
    """1 for white space, and 2 for the characters of words."""


class ModelKind(IntEnum):
    WORD_LEVEL = 0
    WORD_PIECE = 1
    BYTE_PAIRS = 2
    UNIGRAM = 3


@dataclass(frozen=True)
class SubwordModel:
    kind: UInt8
    vocabulary: Trie
    """To the id. For byte pairs it may hold only the tokens that merging starts from."""
    unknown: UInt32
    fallback_ids: Numbers | None = None
    """For each byte, the id of its token plus one, or 0."""
    prefix: str | None = None
    """Of a token that continues a word."""
    suffix: str | None = None
    """Of a token that ends a word."""
    longest_word: UInt32 = 0
    merge_ranks: PairMap | None = None
    merged_ids: Numbers | None = None
    """By rank."""
    fuses_unknown: bool = False
    prefers_whole_words: bool = False
    scores: bytes | None = None
    """A float64 for each id."""
    unknown_score: Float64 = 0.0
    drops_unknown: bool = False
    """Otherwise, a text that needs the unknown token is refused if there is none."""


@dataclass(frozen=True)
class Frame:
    parts: Numbers
    """0 is the first text, 1 is the second, and any other is a token's id plus 2."""
    types: Numbers


class TokenKind(IntEnum):
    MISSING = 0
    ORDINARY = 1
    SPECIAL = 2


@dataclass(frozen=True)
class Tokenizer:
    version: UInt32
    raw_tokens: AddedTokens | None
    normalizer: tuple[Step, ...]
    normalized_tokens: AddedTokens | None
    pre_tokenizer: tuple[Step, ...]
    model: SubwordModel
    frames: tuple[Frame, ...]
    """For one text without and with special tokens, and then likewise for a pair."""
    truncates_left: bool
    trims_offsets: bool
    keeps_prefix_space: bool
    trimmed_characters: RangeMap | None
    spellings: Strings
    token_kinds: RangeMap
    decoder: tuple[Step, ...]
