"""A file's task: the named data `edgeling.task`, and two more. native/tasks/record.h explains the fields."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..errors import ProgramError
from .container import Chunk, read_named_data
from .speech import SpeechSteps
from .tables import Float64, Int32, Int64, UInt8, UInt32, decode

KEY, TOKENIZER_KEY, FINISH_KEY = "edgeling.task", "edgeling.tokenizer", "edgeling.finish"
VERSION = 1
MASK = -1
"""Among the results, the text's mask."""

# The file holds each of these choices as its position.
ROLES = ("signal", "ids", "mask", "types", "positions")
FITS = ("stretch", "short-side", "cover", "contain", "scale", "own-size")
ANCHORS = ("centre", "centre-floor", "top-left")
RESIZERS = ("pillow", "torch", "plain")
ACTIVATIONS = ("softmax", "sigmoid", "none")


@dataclass(frozen=True)
class Kind:
    number: int
    """As in the C header."""
    name: str
    takes: str
    """image, text or sound."""
    deed: str
    """What follows "the file" in a message."""


IMAGE_CLASSIFICATION = Kind(1, "image-classification", "image", "classifies an image")
DETECTION = Kind(2, "detection", "image", "finds objects in an image")
SEGMENTATION = Kind(3, "segmentation", "image", "segments an image")
TEXT_CLASSIFICATION = Kind(4, "text-classification", "text", "classifies a text")
TOKEN_CLASSIFICATION = Kind(5, "token-classification", "text", "finds entities in a text")
EMBEDDING = Kind(6, "embedding", "text", "embeds a text")
CTC_SPEECH = Kind(7, "ctc-speech", "sound", "transcribes a sound")
SPEECH = Kind(8, "speech", "sound", "transcribes a sound")
KINDS = (
    IMAGE_CLASSIFICATION,
    DETECTION,
    SEGMENTATION,
    TEXT_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    EMBEDDING,
    CTC_SPEECH,
    SPEECH,
)


@dataclass(frozen=True)
class Extent:
    """The sizes that a dimension may have: least, least + step, and so on up to most."""

    least: Int64 = 0
    most: Int64 = 0
    step: Int64 = 0

    @staticmethod
    def only(size: int) -> "Extent":
        return Extent(size, size, 1)

    @property
    def is_fixed(self) -> bool:
        return self.least == self.most

    def __str__(self) -> str:
        return str(self.most) if self.is_fixed else f"{self.least}..{self.most}"


@dataclass(frozen=True)
class Input:
    role: UInt8 = 0
    dtype: UInt8 = 0
    leading: tuple[Int64, ...] = ()


@dataclass(frozen=True)
class PhotoSteps:
    fit: UInt8 = 0
    resize_height: Float64 = 0
    resize_width: Float64 = 0
    longest: Int64 = 0
    height: Extent | None = None
    width: Extent | None = None
    follows_photo: bool = False
    anchor: UInt8 = 0
    filter: UInt8 = 0
    resizer: UInt8 = 0
    grey: bool = False
    bgr: bool = False
    channels_last: bool = False
    mean: tuple[Float64, ...] = ()
    deviation: tuple[Float64, ...] = ()
    fill: tuple[Float64, ...] = ()


@dataclass(frozen=True)
class TextSteps:
    length: Extent | None = None
    padding_id: Int64 = 0
    prefix: str = ""


@dataclass(frozen=True)
class SoundSteps:
    length: Extent | None = None
    rate: Int32 = 0
    hop: Int64 = 0
    normalize: bool = False
    blank: Int64 = 0


@dataclass(frozen=True)
class Record:
    version: UInt32 = 0
    kind: UInt8 = 0
    inputs: tuple[Input, ...] = ()
    results: tuple[Int32, ...] = ()
    label_text: bytes = b""
    """Each label in UTF-8, with a zero byte after it."""
    label_starts: tuple[UInt32, ...] = ()
    photo: PhotoSteps | None = None
    text: TextSteps | None = None
    sound: SoundSteps | None = None
    activation: UInt8 = 0
    relative_boxes: bool = False
    most_overlap: Float64 = 0
    speech: SpeechSteps | None = None


def label_fields(labels: Sequence[str]) -> dict[str, Any]:
    """The two fields of a `Record` that hold them."""
    texts = [label.replace("\0", "").encode(errors="replace") + b"\0" for label in labels]
    return {"label_text": b"".join(texts), "label_starts": (0, *itertools.accumulate(map(len, texts)))[:-1]}


@dataclass(frozen=True)
class Parts:
    """All that a task needs but its model."""

    record_bytes: Chunk
    tokenizer: Chunk = b""
    finish: Chunk = b""
    """A .pte file of its own, which turns the model's outputs into the task's results."""

    def named_data(self) -> dict[str, bytes]:
        named = {KEY: self.record_bytes, TOKENIZER_KEY: self.tokenizer, FINISH_KEY: self.finish}
        return {key: bytes(data) for key, data in named.items() if len(data)}

    @cached_property
    def record(self) -> Record:
        found = decode(Record, memoryview(self.record_bytes))
        if found.version != VERSION or not 1 <= found.kind <= len(KINDS):
            raise ProgramError("the file's task is from a later Edgeling. Upgrade, or export again.")
        return found

    @property
    def kind(self) -> Kind:
        return KINDS[self.record.kind - 1]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(str(self.record.label_text, "utf-8", "replace").split("\0")[:-1])

    def summary(self) -> dict[str, Any]:
        return {"name": self.kind.name, "takes": self.kind.takes, "labels": len(self.labels)}

    def __str__(self) -> str:
        record, limits = self.record, ""
        if record.photo:
            limits = f", resized to {record.photo.height} x {record.photo.width}"
        elif record.text and record.text.length:
            limits = f" of up to {record.text.length.most} tokens"
        elif record.sound and record.sound.length and record.sound.rate:
            limits = f", at {record.sound.rate} Hz in windows of {record.sound.length.most / record.sound.rate:g} s"
        elif record.speech and record.speech.mel:
            languages = "English" if len(self.labels) == 1 else f"any of {len(self.labels)} languages"
            limits = f" in {languages}, in windows of {record.speech.mel.window_seconds:g} s"
        return f"{self.kind.deed}{limits}"


def read_parts(source: str | os.PathLike[str] | Chunk) -> Parts | None:
    """None for a file without a task."""
    if (record := read_named_data(source, KEY)) is None:
        return None
    return Parts(record, read_named_data(source, TOKENIZER_KEY) or b"", read_named_data(source, FINISH_KEY) or b"")
