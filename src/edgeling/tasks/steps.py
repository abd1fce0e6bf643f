"""The native steps before and after a model, around a model that the caller runs."""

import contextlib
import ctypes
import itertools
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError, ProgramError
from ..format import task as tables
from ..format.raw import from_raw
from ..runtime import library as c
from ..runtime.model import aligned_copy
from . import structs
from .answers import answer_of
from .requests import COLOUR_SPACES, FORMATS, ImageRequest, Request, TextRequest

_ITEMS = {
    tables.IMAGE_CLASSIFICATION: structs.Class,
    tables.TEXT_CLASSIFICATION: structs.Class,
    tables.DETECTION: structs.Detection,
    tables.TOKEN_CLASSIFICATION: structs.Entity,
}

RunMethod = Callable[[str, list[np.ndarray]], Sequence[Any]]
"""From a method's name and its flat inputs to its flat outputs."""


def starts_afresh(method: str) -> bool:
    """Whether the model's state is to be reset before this method."""
    return method != "decode"


@dataclass(frozen=True)
class Reply:
    answer: Any
    outputs: Sequence[Any]
    """Those of the last call of `forward`. Whisper's task makes none."""


class Steps:
    """Calls from several threads take turns."""

    def __init__(self, parts: tables.Parts, memory_limit: int | None = None) -> None:
        self.kind = parts.kind
        self._error = c.Error()
        self._lock = threading.RLock()
        self._busy = False
        self._data = [aligned_copy(part) for part in (parts.record_bytes, parts.tokenizer, parts.finish)]
        spans = (structs.Span * 3)(*(structs.Span(part.ctypes.data, part.size) for part in self._data))
        options = c.Options(ctypes.sizeof(c.Options), memory_limit=int(memory_limit or 0))
        self._address = ctypes.c_void_p()
        self._require(structs.native().edgeling_steps_open(spans, options, self._address, self._error))
        self._free = weakref.finalize(self, structs.native().edgeling_steps_close, self._address)
        self._free.atexit = False  # A daemon thread may still be using them.

    def inputs(self, request: Request) -> list[list[np.ndarray]]:
        """Those of each of the model's calls. Only a long sound needs several.

        For Whisper they are the first window's alone, since all that follows depends on the model's outputs.
        """
        with self._turn(request):
            calls = itertools.islice(self._calls(request), 1 if self.kind is tables.SPEECH else None)
            return [inputs for _, inputs in calls]

    def reply(self, request: Request, run: RunMethod) -> Reply:
        with self._turn(request):
            found = structs.Span()
            for method, inputs in self._calls(request):
                outputs = run(method, inputs)
                arrays = [np.asarray(each, order="C") if isinstance(each, np.ndarray) else None for each in outputs]
                values = (c.Value * len(arrays))(*map(_value_of, arrays))
                self._require(
                    structs.native().edgeling_steps_take(self._address, values, len(values), found, self._error)
                )
            return Reply(answer_of(self.kind, request, self._read(found)), outputs if method == "forward" else ())

    def close(self) -> None:
        """If a signal handler calls this during a turn, they are freed once nothing refers to them."""
        with self._lock:
            if not self._busy:
                self._free()

    @contextlib.contextmanager
    def _turn(self, request: Request) -> Iterator[None]:
        with self._lock:
            if self._busy or not self._free.alive:
                state = "in use by the code that this signal handler interrupted" if self._busy else "closed"
                raise ProgramError(f"the task is {state}. Load it again.")
            try:
                self._busy = True
                yield
            except InputError as error:
                raise InputError(f"{request.label}: {error}" if request.label else str(error)) from None
            finally:
                self._busy = False

    def _require(self, status: int) -> None:
        if status:
            raise self._error.exception(status)

    def _calls(self, request: Request) -> Iterator[tuple[str, list[np.ndarray]]]:
        native, inputs = structs.native(), structs.Span()
        given = _native_request(request)
        self._require(native.edgeling_steps_begin(self._address, given, self._error))
        for call in itertools.count():
            if not (method := native.edgeling_steps_method_of(self._address, call)):
                return
            self._require(native.edgeling_steps_prepare(self._address, call, inputs, self._error))
            values = (c.Value * inputs.size).from_address(inputs.data)
            arrays = [_copy(value.data, c.DTYPES[value.dtype], value.sizes[: value.rank]) for value in values]
            yield method.decode(), arrays

    def _read(self, found: structs.Span) -> Any:
        if self.kind is tables.EMBEDDING:
            return _copy(found.data, "float32", [found.size])
        if self.kind is tables.SEGMENTATION:
            whole = structs.Segmentation.from_address(found.data)
            segments = _fields(structs.SegmentInfo, whole.segments, whole.segment_count)
            return {"segments": segments, "mask": _copy(whole.mask, "uint16", [whole.height, whole.width])}
        if self.kind.takes == "sound":
            (said,) = _fields(structs.Transcript, found.data, 1)
            return said | {"segments": _fields(structs.Spoken, said["segments"], said["segment_count"])}
        return _fields(_ITEMS[self.kind], found.data, found.size)


def native_image(request: ImageRequest) -> structs.Image:
    """It points to the request's pixels."""
    frame = request.frame
    stride = max(frame.pixels.strides[0], 0) if len(frame.pixels) > 1 else 0
    image = structs.Image(frame.pixels.ctypes.data, request.width, request.height, row_stride=stride)
    image.format, image.rotation = FORMATS.index(frame.format), frame.rotation
    image.colour_space = COLOUR_SPACES.index(frame.colour_space)
    return image


def _native_request(request: Request) -> structs.Request:
    if isinstance(request, ImageRequest):
        return structs.Request(image=ctypes.pointer(native_image(request)), threshold=request.threshold)
    if isinstance(request, TextRequest):
        text = structs.Text(request.text, len(request.text), request.pair, len(request.pair or b""), request.truncate)
        return structs.Request(text=ctypes.pointer(text))
    frames, channels = request.samples.shape
    audio = structs.Audio(request.samples.ctypes.data, frames * bool(channels), request.rate, channels)
    audio.dtype = c.DTYPE_CODES[request.samples.dtype.name]
    speech = structs.SpeechOptions(ctypes.sizeof(structs.SpeechOptions), request.language.encode(), request.translate)
    return structs.Request(audio=ctypes.pointer(audio), speech=ctypes.pointer(speech))


def _value_of(array: np.ndarray | None) -> c.Value:
    if array is None:
        return c.Value(c.NONE)
    value = c.Value(
        c.TENSOR, c.DTYPE_CODES[array.dtype.name], array.ndim, data=array.ctypes.data, capacity=array.nbytes
    )
    value.sizes[: array.ndim] = array.shape
    return value


def _copy(address: int, dtype: str, shape: Sequence[int]) -> np.ndarray:
    size = math.prod(shape) * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)
    return from_raw(bytearray((ctypes.c_char * size).from_address(address)), dtype, shape)


def _fields(struct: Any, address: int, count: int) -> list[dict[str, Any]]:
    def plain(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    items = (struct * count).from_address(address) if count else ()
    return [{name: plain(getattr(item, name)) for name, _ in struct._fields_} for item in items]
