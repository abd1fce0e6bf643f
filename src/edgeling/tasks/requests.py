"""What a task is given, checked and in the form that native code takes."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..format.task import Kind
from .files import kind_of_file, read_sound, read_text

FORMATS = ("rgb", "rgba", "bgr", "bgra", "grey", "nv12", "nv21", "i420", "yuyv")
COLOUR_SPACES = ("bt601-full", "bt601-video", "bt709-full", "bt709-video")
DEFAULT_THRESHOLD = 0.5
_FORMAT_BY_CHANNELS = {1: "grey", 3: "rgb", 4: "rgba"}
_CHANNELS = {"rgb": 3, "rgba": 4, "bgr": 3, "bgra": 4, "grey": 1, "nv12": 1, "nv21": 1, "i420": 1, "yuyv": 2}
_A_THING = {"image": "an image", "text": "a text", "sound": "a sound"}


@dataclass(frozen=True, eq=False)
class Frame:
    """A camera's pixels, as OpenCV holds them.

    They are uint8, as [height, width, channels]. For nv12, nv21 and i420 they are [height * 3 / 2, width].
    """

    pixels: np.ndarray
    format: str = "rgb"
    """rgb, rgba, bgr, bgra, grey, nv12, nv21, i420 or yuyv."""
    rotation: int = 0
    """The degrees clockwise that turn it upright."""
    colour_space: str = "bt601-full"
    """For YUV: bt601-full, bt601-video, bt709-full or bt709-video."""


@dataclass(frozen=True, eq=False)
class ImageRequest:
    frame: Frame
    """Its pixels have three dimensions, and each of their rows is contiguous."""
    width: int
    height: int
    threshold: float = DEFAULT_THRESHOLD
    label: str = ""
    """Names the request in an error."""

    @property
    def nbytes(self) -> int:
        return self.frame.pixels.nbytes


@dataclass(frozen=True)
class TextRequest:
    text: bytes
    pair: bytes | None = None
    truncate: bool = False
    label: str = ""

    @property
    def nbytes(self) -> int:
        return len(self.text) + len(self.pair or b"")


@dataclass(frozen=True, eq=False)
class SoundRequest:
    samples: np.ndarray
    """Contiguous, as [frames, channels]."""
    rate: int
    label: str = ""
    language: str = ""
    """Empty to have it detected."""
    translate: bool = False

    @property
    def nbytes(self) -> int:
        return self.samples.nbytes


Request = ImageRequest | TextRequest | SoundRequest


def is_pillow_image(thing: Any) -> bool:
    return hasattr(thing, "getbands") and hasattr(thing, "convert")


def refusal_of_kind(kind: Kind, given: str) -> InputError:
    return InputError(f"the file {kind.deed}, but was given {given}. Give it {_A_THING[kind.takes]}.")


def request_for(
    kind: Kind,
    thing: Any,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    pair: str | bytes | None = None,
    truncate: bool = False,
    rate: int | None = None,
    language: str | None = None,
    translate: bool = False,
) -> Request:
    """A string is a text for a task that takes one, and otherwise a path."""
    label = ""
    if isinstance(thing, os.PathLike) or (isinstance(thing, str) and kind.takes != "text"):
        label = os.fspath(thing)
        thing, rate = _read_file(kind, Path(thing))
    if kind.takes == "text":
        return TextRequest(_utf8(kind, thing), None if pair is None else _utf8(kind, pair), bool(truncate), label)
    if kind.takes == "image":
        return replace(image_request(kind, thing), threshold=threshold, label=label)
    return replace(
        _sound_request(kind, thing, rate), label=label, language=_language(language), translate=bool(translate)
    )


def _language(given: Any) -> str:
    if given is not None and not (isinstance(given, str) and re.fullmatch(r"[A-Za-z]+( [A-Za-z]+)?", given)):
        raise InputError(f"the language is {given!r:.60}. Give a code or an English name, such as de or German.")
    return given or ""


def _read_file(kind: Kind, path: Path) -> tuple[Any, int | None]:
    """Its content, and a sound's rate."""
    named = kind_of_file(path)
    if named not in (None, kind.takes):
        raise refusal_of_kind(kind, f"{_A_THING[str(named)]}, {path}")
    if named is None and not os.path.exists(path):
        raise InputError(f"there is no file {os.fspath(path)!r:.200}. The model {kind.deed}, so give the path of one.")
    if kind.takes == "sound":
        return read_sound(path)
    if kind.takes == "text":
        return read_text(path).removesuffix("\n"), None
    from .photos import open_image

    return np.asarray(open_image(path)), None


def _describe(thing: Any) -> str:
    if isinstance(thing, np.ndarray):
        return f"an array of {thing.dtype} {list(thing.shape)}"
    return "an image" if is_pillow_image(thing) or isinstance(thing, Frame) else f"this {type(thing).__name__}"


def _utf8(kind: Kind, text: Any) -> bytes:
    if isinstance(text, str):
        return text.encode(errors="surrogatepass")  # Which the tokenizer refuses, with the place.
    if not isinstance(text, bytes):
        raise refusal_of_kind(kind, _describe(text))
    return text


def _frame_of(kind: Kind, thing: Any) -> Frame:
    if is_pillow_image(thing):
        from .photos import upright_pixels

        thing = upright_pixels(thing)
    if isinstance(thing, Frame):
        return thing
    if not isinstance(thing, np.ndarray) or thing.ndim not in (2, 3):
        raise refusal_of_kind(kind, _describe(thing))
    return Frame(thing, _FORMAT_BY_CHANNELS.get(np.atleast_3d(thing).shape[2], "rgb"))


def image_request(kind: Kind, thing: Any) -> ImageRequest:
    frame = _frame_of(kind, thing)
    for name, choices in (("format", FORMATS), ("colour_space", COLOUR_SPACES), ("rotation", (0, 90, 180, 270))):
        if getattr(frame, name) not in choices:
            raise InputError(
                f"the frame's {name} is {getattr(frame, name)!r}. Give one of: {', '.join(map(str, choices))}."
            )
    pixels, channels = np.atleast_3d(frame.pixels), _CHANNELS[frame.format]
    rows, width = pixels.shape[:2]
    has_planes = frame.format in ("nv12", "nv21", "i420")
    is_whole = not (has_planes and rows % 3) and not ((has_planes or frame.format == "yuyv") and width % 2)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (channels,) or not is_whole:
        wanted = "[height * 3 / 2, width]" if has_planes else f"[height, width, {channels}]"
        raise InputError(
            f"the image is {_describe(np.asarray(frame.pixels))}. Give {frame.format} pixels as uint8 {wanted}"
            f"{'' if is_whole else ', with even sides'}."
        )
    if has_planes or pixels.strides[1:] != (channels, 1) or pixels.strides[0] < width * channels:
        pixels = np.ascontiguousarray(pixels)
    return ImageRequest(replace(frame, pixels=pixels), width, rows * 2 // 3 if has_planes else rows)


def _sound_request(kind: Kind, thing: Any, rate: int | None) -> SoundRequest:
    if not isinstance(thing, np.ndarray) or thing.ndim not in (1, 2):
        raise refusal_of_kind(kind, _describe(thing))
    if not isinstance(rate, int | np.integer) or not 0 < rate < 2**31:
        raise InputError(f"the rate of the samples is {rate!r}. Give how many there are a second, as rate=16000.")
    if thing.dtype.kind != "f" and thing.dtype.name not in ("int16", "int32", "uint8"):
        raise InputError(f"the samples are {thing.dtype}. Give floats from -1 to 1, int16, int32 or uint8.")
    samples = thing[:, None] if thing.ndim == 1 else thing
    if 0 < len(samples) <= 8 < samples.shape[1]:
        raise InputError(f"the samples are {list(samples.shape)}. Give them as [frames, channels]: transpose them.")
    return SoundRequest(
        np.ascontiguousarray(samples, "float32" if thing.dtype.kind == "f" else thing.dtype.name), int(rate)
    )
