"""The generating part of edgeling_tasks.h and of native/tasks/generation/binding.cpp, in ctypes."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p

from ..runtime.library import Error, Options, library
from .structs import Image


class String(ctypes.Structure):
    _fields_ = (("utf8", c_char_p), ("size", c_size_t))

    @staticmethod
    def of(text: str) -> "String":
        utf8 = text.encode()
        return String(utf8, len(utf8))


class Message(ctypes.Structure):
    _fields_ = (("role", c_char_p), ("content", String))


class Sampling(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("repetition_penalty", c_double),
        ("temperature", c_double),
        ("top_k", c_int32),
        ("top_p", c_double),
        ("min_p", c_double),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("text", String),
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
        ("messages", POINTER(Message)),
        ("message_count", c_size_t),
        ("image", POINTER(Image)),
        ("is_chat", c_int32),
        ("thinking", c_int32),
        ("reuse", c_int32),
        ("ignore_eos", c_int32),
        ("max_tokens", c_int64),
        ("stop_tokens", POINTER(c_int32)),
        ("stop_token_count", c_size_t),
        ("stop_texts", POINTER(String)),
        ("stop_text_count", c_size_t),
        ("sampling", POINTER(Sampling)),
        ("seed", c_uint64),
    )


class Generation(ctypes.Structure):
    _fields_ = (
        ("piece", c_void_p),
        ("piece_size", c_size_t),
        ("text", c_void_p),
        ("text_size", c_size_t),
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
        ("prompt_tokens", POINTER(c_int32)),
        ("prompt_token_count", c_size_t),
        ("reused_token_count", c_size_t),
        ("ending", c_int32),
        ("stop_token", c_int32),
        ("unfinished_thinking", c_int32),
    )


class LanguageInfo(ctypes.Structure):
    _fields_ = (
        ("context", c_size_t),
        ("source_context", c_size_t),
        ("vocabulary", c_size_t),
        ("takes_text", c_int32),
        ("takes_messages", c_int32),
        ("takes_image", c_int32),
        ("recommended", POINTER(Sampling)),
    )


_FUNCTIONS = {
    "private_language_open": (c_int, c_void_p, POINTER(Options), POINTER(c_void_p), POINTER(Error)),
    "private_language_close": (None, c_void_p),
    "private_language_info": (POINTER(LanguageInfo), c_void_p),
    "private_generate": (c_int, c_void_p, POINTER(Request), POINTER(POINTER(Generation)), POINTER(Error)),
    "private_compare_chat": (c_int32, c_char_p, c_size_t, POINTER(Message), c_size_t, c_char_p, c_size_t),
    "private_cut_tiles": (c_size_t, c_char_p, c_size_t, POINTER(Image), c_void_p, c_size_t),
    "generation_next": (c_int, POINTER(Generation), POINTER(Error)),
    "generation_cancel": (None, POINTER(Generation)),
    "generation_free": (None, POINTER(Generation)),
}


@functools.cache
def native() -> ctypes.CDLL:
    """The runtime, with those functions declared."""
    for function, (result, *arguments) in _FUNCTIONS.items():
        entry = getattr(library(), f"edgeling_{function}")
        entry.restype, entry.argtypes = result, arguments
    return library()
