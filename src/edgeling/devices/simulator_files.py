"""The files that native/firmware/simulator/main.cpp reads and writes.

Both are made of little-endian words of 32 bits, and of runs of bytes, each after a word with its length. A value is its
kind, its dtype, its sizes (a run of int64) and its content (a run). The job has, for each call, the method, the flags
and the inputs. The report has records, each after a word with its kind.
"""

import enum
import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError
from ..format.raw import from_raw, to_raw
from ..runtime.library import DTYPE_CODES, DTYPES
from .outline import MethodOutline
from .runner_files import checked_inputs

STACK_OVERFLOW = 2**32 - 1
_KINDS = ("tensor", "none", "int", "float", "bool", "str")  # Numbered as in the C header.
_RESET, _OBSERVE = 1, 2  # A call's flags.
_MOST_RANK = 16
_MOST_INPUT_BYTES = 16 << 20
_WIDEST_ELEMENT_BYTES = 16


class _Record(enum.IntEnum):
    LOADED = 0
    OBSERVED = 1
    CALLED = 2
    REFUSED = 3
    FAULT = 4
    FINISHED = 5


def _run(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def write_call(index: int, method: MethodOutline, inputs: Sequence[Any], *, reset: bool, observe: bool) -> bytes:
    flags = (_RESET if reset else 0) | (_OBSERVE if observe else 0)
    parts = [struct.pack("<II", index, flags)]
    for value, port in zip(checked_inputs(method, inputs), method.inputs, strict=True):
        shape = value.shape if port.kind == "tensor" else ()
        if port.kind == "tensor":
            content = to_raw(value, str(port.dtype))
        elif port.kind == "str":
            content = value.encode()
        elif port.kind == "float":
            content = struct.pack("<d", value)
        else:
            content = struct.pack("<q", min(max(int(value or 0), -(2**63)), 2**63 - 1))
        # The firmware checks the shape itself, but only of an input that it has the room to read.
        room = max(_MOST_INPUT_BYTES, _WIDEST_ELEMENT_BYTES * int(np.prod(port.shape)))
        if len(shape) > _MOST_RANK or len(content) > room:
            raise InputError(
                f"input '{port.name}': the shape is {list(shape)}, but the program takes {list(port.shape)}."
            )
        header = struct.pack("<II", _KINDS.index(port.kind), DTYPE_CODES.get(str(port.dtype), 0))
        parts += [header, _run(struct.pack(f"<{len(shape)}q", *shape)), _run(content)]
    return b"".join(parts)


@dataclass(frozen=True)
class Called:
    ticks: int
    ticks_by_instruction: np.ndarray
    outputs: list[Any]


@dataclass
class Report:
    ticks_per_instruction: float = 1.0
    load_ticks: int = 0
    memory: dict[str, int] = field(default_factory=dict)
    instruction_set: str = ""
    calls: list[Called] = field(default_factory=list)
    results: dict[int, dict[int, np.ndarray]] = field(default_factory=dict)
    """By instruction and position."""
    refusal: tuple[int, str] | None = None
    """The status and the message."""
    fault: tuple[int, int] | None = None
    """The cause and the address."""
    stack_bytes: int | None = None
    """The most that was in use. None unless the job was finished."""


class _Reader(io.BytesIO):
    def word(self) -> int:
        return struct.unpack("<I", self.read(4))[0]

    def run(self) -> bytes:
        size = self.word()
        if len(data := self.read(size)) < size:
            raise ValueError("the report is cut short")
        return data

    def numbers(self) -> np.ndarray:
        return np.frombuffer(self.run(), "<i8")

    def value(self) -> Any:
        kind = _KINDS[self.word()]
        dtype = self.word()
        shape = self.numbers().tolist()
        content = self.run()
        if kind == "tensor":
            return from_raw(bytearray(content), DTYPES[dtype], shape)
        if kind in ("str", "none"):
            return content.decode(errors="replace") if kind == "str" else None
        (number,) = struct.unpack("<d" if kind == "float" else "<q", content)
        return bool(number) if kind == "bool" else number


def read_report(data: bytes) -> Report:
    """As much as is whole."""
    report, reader = Report(), _Reader(data)
    try:
        while reader.tell() < len(data):
            match _Record(reader.word()):
                case _Record.LOADED:
                    per_million, report.load_ticks, *sizes = reader.numbers().tolist()
                    report.ticks_per_instruction = round(per_million / 1e6, 4)
                    report.memory = dict(zip(("arena_bytes", "scratch_bytes", "allocated_bytes"), sizes, strict=True))
                    report.instruction_set = reader.run().decode()
                case _Record.OBSERVED:
                    instruction, position = reader.word(), reader.word()
                    report.results.setdefault(instruction, {})[position] = reader.value()
                case _Record.CALLED:
                    total, each = int(reader.numbers()[0]), reader.numbers()
                    report.calls.append(Called(total, each, [reader.value() for _ in range(reader.word())]))
                case _Record.REFUSED:
                    report.refusal = reader.word(), reader.run().decode(errors="replace")
                case _Record.FAULT:
                    report.fault = reader.word(), reader.word()
                case _Record.FINISHED:
                    report.stack_bytes = reader.word()
    except (struct.error, ValueError, LookupError):
        report.stack_bytes = None
    return report
