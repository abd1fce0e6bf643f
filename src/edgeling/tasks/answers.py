"""What tasks answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..format import task as tables
from .requests import Request, TextRequest


@dataclass(frozen=True)
class Class:
    label: str
    """Empty where the file has none, here and in the other answers."""
    index: int
    score: float
    """The model's own output."""
    probability: float


@dataclass(frozen=True)
class Detection:
    label: str
    index: int
    score: float
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1, in the photo's pixels."""


@dataclass(frozen=True)
class Segment:
    label: str
    index: int
    share: float
    """Of the photo's pixels."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    segments: list[Segment]
    """Largest first."""
    mask: np.ndarray = field(repr=False)
    """Each pixel's class, as uint16 [height, width]. It is 65535 where the preprocessing has cropped the photo."""


@dataclass(frozen=True)
class Entity:
    label: str
    index: int
    score: float
    start: int
    end: int
    text: str
    """The input's characters from start to end."""


@dataclass(frozen=True)
class Spoken:
    text: str
    start: float
    end: float
    """In seconds."""


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str | None
    """The spoken one, as "de", if the model tells."""
    segments: list[Spoken]
    """From a CTC model, one for each word. From Whisper, about a sentence each."""


Fields = Mapping[str, Any]
"""A struct of the C header, by the names of its fields."""


def answer_of(kind: tables.Kind, request: Request, found: Any) -> Any:
    """From what the task's function in the C header gives: a list of `Fields`, the `Fields` of one, or an array."""
    if kind is tables.DETECTION:
        return [
            Detection(each["label"], each["index"], each["score"], (each["x0"], each["y0"], each["x1"], each["y1"]))
            for each in found
        ]
    if kind is tables.SEGMENTATION:
        return Segmentation([Segment(**each) for each in found["segments"]], found["mask"])
    if kind is tables.TOKEN_CLASSIFICATION:
        assert isinstance(request, TextRequest)
        return _entities(request.text, found)
    if kind is tables.EMBEDDING:
        return found
    if kind.takes == "sound":
        return Transcript(found["text"], found["language"] or None, [Spoken(**each) for each in found["segments"]])
    return [Class(**each) for each in found]


def _entities(text: bytes, found: Sequence[Fields]) -> list[Entity]:
    """Native code counts bytes, and Python characters."""
    entities = []
    for each in found:
        start, words = len(text[: each["start"]].decode()), text[each["start"] : each["end"]].decode()
        entities.append(Entity(each["label"], each["index"], each["score"], start, start + len(words), words))
    return entities
