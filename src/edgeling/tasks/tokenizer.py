"""The native tokenizer, which runs the tables that `edgeling.tokenizing` compiles."""

import array
import ctypes
import functools
import struct
import threading
import weakref
from collections.abc import Callable, Iterable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_size_t, c_void_p
from typing import NamedTuple

from ..errors import InputError
from ..runtime.library import Error, library

_RESULT = (POINTER(c_void_p), POINTER(c_size_t), POINTER(Error))
_FUNCTIONS = {
    "tokenizer_load": (c_int, c_char_p, c_size_t, POINTER(c_void_p), POINTER(Error)),
    "tokenizer_free": (None, c_void_p),
    "encode": (c_int, c_void_p, c_char_p, c_size_t, c_int32, *_RESULT),
    "decode": (c_int, c_void_p, c_void_p, c_size_t, c_int32, *_RESULT),
    "private_encode": (c_int, c_void_p, c_char_p, c_size_t, c_char_p, c_size_t, c_int32, c_size_t, *_RESULT),
}
_TOKEN_LAYOUT = struct.Struct("iIIB?2x")


class Token(NamedTuple):
    id: int
    start: int
    """In bytes of its own text's UTF-8."""
    end: int
    type: int
    framing: bool
    """Whether it was added around the text, as [CLS] is."""


@functools.cache
def _native() -> ctypes.CDLL:
    native = library()
    for function, (result, *arguments) in _FUNCTIONS.items():
        entry = getattr(native, f"edgeling_{function}")
        entry.restype, entry.argtypes = result, arguments
    return native


def _utf8(text: str | bytes) -> bytes:
    """A lone surrogate is passed on, so that the native code refuses it with its place."""
    if isinstance(text, str):
        return text.encode(errors="surrogatepass")
    if isinstance(text, bytes):
        return text
    raise InputError(f"a tokenizer takes one text, not a {type(text).__name__}. Pass a str, or UTF-8 as bytes.")


class Tokenizer:
    """Text to ids and back. Threads that share one take turns."""

    def __init__(self, tables: bytes) -> None:
        self._tables = bytes(tables)
        self._address, self._error = c_void_p(), Error()
        self._result, self._count = c_void_p(), c_size_t()
        self._outputs = (ctypes.byref(self._result), ctypes.byref(self._count), ctypes.byref(self._error))
        self._lock = threading.Lock()
        if status := _native().edgeling_tokenizer_load(self._tables, len(self._tables), self._address, self._error):
            raise self._error.exception(status)
        weakref.finalize(self, _native().edgeling_tokenizer_free, self._address).atexit = False

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """A copy gets a native tokenizer of its own."""
        return Tokenizer, (self._tables,)

    def encode(self, text: str | bytes, add_special_tokens: bool = True) -> list[int]:
        utf8 = _utf8(text)
        ids = self._call(_native().edgeling_encode, 4, utf8, len(utf8), bool(add_special_tokens))
        return memoryview(ids).cast("i").tolist()

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        """An id that has no token is skipped."""
        try:
            numbers = array.array("i", iter(ids))
        except (TypeError, OverflowError) as error:
            raise InputError(f"cannot read the ids: {error}. Pass one sequence of 32-bit integers.") from error
        return self._call(_native().edgeling_decode, 1, *numbers.buffer_info(), bool(skip_special_tokens)).decode()

    def tokens(
        self, text: str | bytes, pair: str | bytes | None = None, add_special_tokens: bool = True, most_tokens: int = 0
    ) -> list[Token]:
        """All that a task knows of each token. With `most_tokens`, the longer text is cut until they fit."""
        if most_tokens < 0:
            raise InputError(f"most_tokens is {most_tokens}. Give a length, or 0 to cut nothing.")
        first, second = _utf8(text), None if pair is None else _utf8(pair)
        arguments = (first, len(first), second, len(second or b""), bool(add_special_tokens), most_tokens)
        tokens = self._call(_native().edgeling_private_encode, _TOKEN_LAYOUT.size, *arguments)
        return list(map(Token._make, _TOKEN_LAYOUT.iter_unpack(tokens)))

    def _call(self, function: Callable[..., int], item_size: int, *arguments: object) -> bytes:
        """Copies the array that the function gives, which lasts only until the next call."""
        with self._lock:
            if status := function(self._address, *arguments, *self._outputs):
                raise self._error.exception(status)
            return ctypes.string_at(self._result, self._count.value * item_size)
