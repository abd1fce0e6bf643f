"""The structs of edgeling_tasks.h and native/tasks/steps.h, in ctypes."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_size_t, c_void_p

from ..runtime.library import Error, Options, library


class Image(ctypes.Structure):
    _fields_ = (
        ("pixels", c_void_p),
        ("width", c_int32),
        ("height", c_int32),
        ("format", c_int32),
        ("rotation", c_int32),
        ("row_stride", c_size_t),
        ("colour_space", c_int32),
        ("u", c_void_p),
        ("v", c_void_p),
        ("chroma_row_stride", c_size_t),
        ("chroma_pixel_stride", c_size_t),
    )


class Text(ctypes.Structure):
    _fields_ = (
        ("utf8", c_char_p),
        ("size", c_size_t),
        ("pair", c_char_p),
        ("pair_size", c_size_t),
        ("truncate", c_int32),
    )


class Audio(ctypes.Structure):
    _fields_ = (
        ("samples", c_void_p),
        ("frames", c_size_t),
        ("rate", c_int32),
        ("channels", c_int32),
        ("dtype", c_int32),
    )


class SpeechOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("language", c_char_p), ("translate", c_int32))


_LABELLED = (("label", c_char_p), ("index", c_int32))


class Class(ctypes.Structure):
    _fields_ = (*_LABELLED, ("score", c_float), ("probability", c_float))


class Detection(ctypes.Structure):
    _fields_ = (*_LABELLED, ("score", c_float), ("x0", c_float), ("y0", c_float), ("x1", c_float), ("y1", c_float))


class SegmentInfo(ctypes.Structure):
    _fields_ = (*_LABELLED, ("share", c_float))


class Segmentation(ctypes.Structure):
    _fields_ = (
        ("segments", c_void_p),
        ("segment_count", c_size_t),
        ("mask", c_void_p),
        ("width", c_int32),
        ("height", c_int32),
    )


class Entity(ctypes.Structure):
    _fields_ = (*_LABELLED, ("score", c_float), ("start", c_size_t), ("end", c_size_t))


class Spoken(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("start", c_float), ("end", c_float))


class Transcript(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("language", c_char_p), ("segments", c_void_p), ("segment_count", c_size_t))


class Span(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class Request(ctypes.Structure):
    _fields_ = (
        ("image", POINTER(Image)),
        ("text", POINTER(Text)),
        ("audio", POINTER(Audio)),
        ("threshold", c_float),
        ("speech", POINTER(SpeechOptions)),
    )


_FUNCTIONS = {
    "open": (c_int, POINTER(Span), POINTER(Options), POINTER(c_void_p), POINTER(Error)),
    "close": (None, c_void_p),
    "begin": (c_int, c_void_p, POINTER(Request), POINTER(Error)),
    "method_of": (c_char_p, c_void_p, c_size_t),
    "prepare": (c_int, c_void_p, c_size_t, POINTER(Span), POINTER(Error)),
    "take": (c_int, c_void_p, c_void_p, c_size_t, POINTER(Span), POINTER(Error)),
}


@functools.cache
def native() -> ctypes.CDLL:
    """The runtime, with the functions of native/tasks/binding.cpp declared."""
    for function, (result, *arguments) in _FUNCTIONS.items():
        entry = getattr(library(), f"edgeling_steps_{function}")
        entry.restype, entry.argtypes = result, arguments
    return library()
