"""The C header, in ctypes."""

import ctypes
import functools
import sys
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from ..errors import EdgelingError, InputError, ProgramError

MAX_RANK = 16
TENSOR, NONE, INT, FLOAT, BOOL, STRING = range(6)
KINDS = ("tensor", "none", "int", "float", "bool", "str")
SKIP_CHECKSUM, LOW_MEMORY = 1, 2
DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **{9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16", 27: "uint16"},
}
DTYPE_CODES = {name: code for code, name in DTYPES.items()}
_ERROR_INPUT = 2
ERROR_DELEGATE = 4


class Error(ctypes.Structure):
    _fields_ = (("message", ctypes.c_char * 512),)

    def exception(self, status: int) -> EdgelingError:
        return (InputError if status == _ERROR_INPUT else ProgramError)(self.message.decode(errors="replace"))


class Value(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("dtype", c_int32),
        ("rank", c_int64),
        ("sizes", c_int64 * MAX_RANK),
        ("strides", c_void_p),
        ("data", c_void_p),
        ("capacity", c_size_t),
        ("integer", c_int64),
        ("real", ctypes.c_double),
    )


class Setting(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p), ("size", c_size_t))


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("threads", c_int32),
        ("flags", c_uint32),
        ("memory_limit", c_uint64),
        ("allocator", c_void_p),
        ("plugins", POINTER(c_void_p)),
        ("plugin_count", c_size_t),
        ("delegate_options", POINTER(Setting)),
        ("delegate_option_count", c_size_t),
    )


class ModelInfo(ctypes.Structure):
    _fields_ = (
        ("method_count", c_size_t),
        ("threads", c_size_t),
        ("instruction_set", c_char_p),
        ("arena_bytes", c_uint64),
        ("scratch_bytes", c_uint64),
        ("allocated_bytes", c_uint64),
    )


class MethodInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("instruction_count", c_size_t),
    )


class PortInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", Value), ("dynamic", c_int32), ("mutated", c_int32))


Observer = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_size_t, POINTER(Value))
Watcher = ctypes.CFUNCTYPE(None, c_void_p)

_FUNCTIONS = {
    "load_file": (c_int, c_char_p, POINTER(Options), POINTER(c_void_p), POINTER(Error)),
    "load_memory": (c_int, c_void_p, c_size_t, POINTER(Options), POINTER(c_void_p), POINTER(Error)),
    "free": (None, c_void_p),
    "describe_model": (None, c_void_p, POINTER(ModelInfo)),
    "describe_method": (c_int, c_void_p, c_size_t, POINTER(MethodInfo)),
    "describe_input": (c_int, c_void_p, c_size_t, c_size_t, POINTER(PortInfo)),
    "describe_output": (c_int, c_void_p, c_size_t, c_size_t, POINTER(PortInfo)),
    "named_data": (c_void_p, c_void_p, c_char_p, POINTER(c_size_t)),
    "run": (c_int, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "cancel": (None, c_void_p),
    "watch": (None, c_void_p, c_void_p, c_void_p),
    "reset": (None, c_void_p),
    "time_instructions": (c_int, c_void_p, c_size_t, c_void_p),
    "observe": (c_int, c_void_p, c_size_t, c_void_p, c_void_p),
}


@functools.cache
def library() -> ctypes.CDLL:
    name = {"darwin": "libedgeling.dylib", "win32": "edgeling.dll"}.get(sys.platform, "libedgeling.so")
    # An editable install spreads the package over two folders.
    candidates = [Path(folder, name) for folder in sys.modules[__package__].__path__]
    path = next((candidate for candidate in candidates if candidate.exists()), None)
    if path is None:
        raise EdgelingError(f"{name} is not built. Install Edgeling with pip, or run `make native` in its checkout.")
    native = ctypes.CDLL(str(path))
    for function, (result, *arguments) in _FUNCTIONS.items():
        entry = getattr(native, f"edgeling_{function}")
        entry.restype, entry.argtypes = result, arguments
    return native


def load_plugin(path: str) -> int:
    """The address of its `edgeling_plugin`. The library is never unloaded."""
    try:
        entry = ctypes.CDLL(str(Path(path).resolve())).edgeling_plugin_entry
    except OSError as error:
        raise ProgramError(f"cannot load the plug-in '{path}': {error}.") from error
    except AttributeError as error:
        raise ProgramError(f"'{path}' is not a plug-in: it must export edgeling_plugin_entry.") from error
    entry.restype = c_void_p
    if not (address := entry()):
        raise ProgramError(f"edgeling_plugin_entry in '{path}' returned NULL. It must return its edgeling_plugin.")
    return address
