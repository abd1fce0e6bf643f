"""Expressions as the blob that the plug-in reads. docs/format.md gives the layout."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import xxhash

from ...format.tables import Float64, Int8, Int32, Int64, UInt32, UInt64, decode, encode
from ...ir import Symbolic
from ...partition import Blob
from .arrays import Buffer

_HEADER = struct.Struct("<4sIQ")  # magic, version, the size of the tables
_VERSION = 1


@dataclass(frozen=True)
class Constant:
    dtype: Int8 = 0
    sizes: tuple[Int32, ...] = ()
    offset: UInt64 = 0


@dataclass(frozen=True)
class List:
    values: tuple[Int64, ...] = ()
    scalars: tuple[Int32, ...] = ()


@dataclass(frozen=True)
class Step:
    operation: str = ""
    operands: tuple[Int32, ...] = ()
    lists: tuple[List, ...] = ()
    real: Float64 = 0.0
    dtype: Int8 = 0


@dataclass(frozen=True)
class Check:
    array: Int32 = 0
    message: str = ""


@dataclass(frozen=True)
class Program:
    inputs: tuple[Int8, ...] = ()
    scalar_count: UInt32 = 0
    constants: tuple[Constant, ...] = ()
    steps: tuple[Step, ...] = ()
    outputs: tuple[Int32, ...] = ()
    checks: tuple[Check, ...] = ()


def _in_order(outputs: Sequence[Buffer]) -> list[Buffer]:
    """All that the outputs need, each after its operands."""
    done: dict[Buffer, None] = {}
    pending = [(output, False) for output in reversed(outputs)]
    while pending:
        buffer, expanded = pending.pop()
        if expanded:
            done[buffer] = None
        elif buffer not in done:
            needs = (*buffer.operands, *(buffer.check[:1] if buffer.check else ()))
            pending += [(buffer, True), *((need, False) for need in reversed(needs))]
    return list(done)


class _Writer:
    """Equal constants and equal steps are written once."""

    def __init__(self, inputs: Sequence[Buffer]) -> None:
        self.input_count = len(inputs)
        self.numbers = {buffer: number for number, buffer in enumerate(inputs)}
        self.constants: dict[Constant, int] = {}
        self.steps: dict[Step, int] = {}
        self.scalars: dict[Symbolic, int] = {}
        self.chunks: list[Any] = []
        self._offsets: dict[bytes, int] = {}
        self._size = 0

    def constant(self, buffer: Buffer, source: torch.Tensor) -> None:
        data = source.to(getattr(torch, buffer.dtype.name)).contiguous().reshape(-1).view(torch.uint8).numpy().data
        if (digest := xxhash.xxh3_128_digest(data)) not in self._offsets:
            self._offsets[digest] = self._size
            self._size += len(data)
            self.chunks.append(data)
        record = Constant(buffer.dtype.value, tuple(source.shape), self._offsets[digest])
        self.numbers[buffer] = self.input_count + self.constants.setdefault(record, len(self.constants))

    def step(self, buffer: Buffer) -> None:
        lists = tuple(map(self._list, buffer.lists))
        if buffer.operation == "scalar":  # it may not be an integer, so the operation looks it up itself
            lists = (List(lists[0].scalars),)
        operands = tuple(self.numbers[operand] for operand in buffer.operands)
        record = Step(buffer.operation, operands, lists, buffer.real, buffer.dtype.value)
        self.numbers[buffer] = self.input_count + len(self.constants) + self.steps.setdefault(record, len(self.steps))

    def _list(self, items: Sequence[Any]) -> List:
        scalars = [self.scalars.setdefault(x, len(self.scalars)) if isinstance(x, Symbolic) else -1 for x in items]
        values = tuple(0 if isinstance(item, Symbolic) else int(item) for item in items)
        return List(values, tuple(scalars) if max(scalars, default=-1) >= 0 else ())


def write_blob(inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> Blob:
    writer, buffers = _Writer(inputs), _in_order(outputs)
    for buffer in buffers:
        if buffer.data is not None:
            writer.constant(buffer, buffer.data)
    for buffer in buffers:
        if buffer not in writer.numbers:
            writer.step(buffer)
    checks = (Check(writer.numbers[buffer.check[0]], buffer.check[1]) for buffer in buffers if buffer.check)
    program = Program(
        tuple(buffer.dtype.value for buffer in inputs),
        len(writer.scalars),
        tuple(writer.constants),
        tuple(writer.steps),
        tuple(writer.numbers[output] for output in outputs),
        tuple(dict.fromkeys(checks)),
    )
    tables = encode(program)
    return Blob(b"".join([_HEADER.pack(b"EMLX", _VERSION, len(tables)), tables, *writer.chunks]), list(writer.scalars))


def read_blob(blob: bytes | memoryview) -> Program:
    return decode(Program, blob[_HEADER.size : _HEADER.size + _HEADER.unpack_from(blob)[2]])
