"""A .bpte file: ExecuTorch's bundled program (BP08), followed by the tolerances that docs/format.md describes."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..errors import ExportError, ProgramError
from .container import Chunk, map_file
from .raw import from_raw, to_raw
from .records import Bool, Double, Int
from .tables import Float64, Int8, Int32, UInt8, UInt32, Union, decode, encode

_IDENTIFIER = b"BP08"
_SCHEMA_VERSION = 2
_MAGIC, _FORMAT_VERSION = b"EDGEBNDL", 1
_TRAILER = struct.Struct("<Q8sII")  # where the tolerances start, magic, version, zero; then the checksum
_MOST_BYTES = 2**31 - 2**24
_DAMAGED = "the bundle is cut short or damaged. Copy it again, or export it again."


@dataclass(frozen=True)
class Tensor:
    dtype: Int8 = 0
    sizes: tuple[Int32, ...] = ()
    data: bytes = b""
    dim_order: tuple[UInt8, ...] = ()

    @staticmethod
    def of(array: np.ndarray, code: int, dtype: str) -> Tensor:
        return Tensor(code, array.shape, to_raw(array, dtype), tuple(range(array.ndim)))

    def array(self, dtype: str) -> np.ndarray:
        if sorted(self.dim_order) != list(range(len(self.sizes))) or min(self.sizes, default=0) < 0:
            raise ProgramError(_DAMAGED)
        # A stock writer stores a tensor's whole storage, which may be longer.
        data = self.data[: math.prod(self.sizes) * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)]
        try:
            stored = from_raw(data, dtype, [self.sizes[dim] for dim in self.dim_order])
        except ValueError:
            raise ProgramError(_DAMAGED) from None
        return stored.transpose(np.argsort(self.dim_order).tolist())


@dataclass(frozen=True)
class Value:
    content: Annotated[Tensor | Int | Bool | Double, Union((Tensor, Int, Bool, Double))]


@dataclass(frozen=True)
class Case:
    inputs: tuple[Value, ...] = ()
    expected: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Suite:
    method: str = ""
    cases: tuple[Case, ...] = ()


@dataclass(frozen=True)
class _Root:
    version: UInt32 = 0
    suites: tuple[Suite, ...] = ()
    program: bytes = b""


@dataclass(frozen=True)
class Tolerance:
    """An output passes if it reaches the SQNR, or if its largest error is within `most_steps`."""

    least_sqnr: Float64 = 0.0
    step: Float64 = 0.0
    """Of the output's quantization. 0 in a float program."""
    most_steps: Float64 = 0.0


@dataclass(frozen=True)
class _SuiteTolerances:
    outputs: tuple[Tolerance, ...] = ()


@dataclass(frozen=True)
class _Tolerances:
    suites: tuple[_SuiteTolerances, ...] = ()


@dataclass(frozen=True)
class BundleFile:
    program: Chunk
    suites: Sequence[Suite]
    tolerances: Sequence[Sequence[Tolerance]]
    """By suite and output. Empty in a stock file."""


def write_bundle(bundle: BundleFile) -> bytes:
    import xxhash

    values = (value.content for suite in bundle.suites for case in suite.cases for value in case.inputs + case.expected)
    if (size := len(bundle.program) + sum(len(getattr(value, "data", b"")) for value in values)) > _MOST_BYTES:
        raise ExportError(f"the program and its cases have {size:,} bytes, and a bundle holds 2 GB. Use fewer cases.")
    data = encode(_Root(_SCHEMA_VERSION, tuple(bundle.suites), bytes(bundle.program)), _IDENTIFIER)
    data += bytes(-len(data) % 8)
    start = len(data)
    data += encode(_Tolerances(tuple(_SuiteTolerances(tuple(outputs)) for outputs in bundle.tolerances)))
    data += _TRAILER.pack(start, _MAGIC, _FORMAT_VERSION, 0)
    return bytes(data + struct.pack("<Q", xxhash.xxh64_intdigest(data)))


def is_bundle(source: str | os.PathLike[str] | Chunk) -> bool:
    return map_file(source)[4:7] == _IDENTIFIER[:3]


def read_bundle(source: str | os.PathLike[str] | Chunk) -> BundleFile:
    data = map_file(source)
    if data[4:8] != _IDENTIFIER:
        kind = "a bundle of a schema other than BP08" if is_bundle(data) else "not a bundle (.bpte)"
        raise ProgramError(f"this is {kind}. Make one with `edgeling export --bundle`.")
    tolerances = _read_tolerances(data)
    try:
        root = decode(_Root, data)
    except ProgramError:
        raise ProgramError(_DAMAGED) from None
    return BundleFile(root.program, root.suites, [suite.outputs for suite in tolerances.suites])


def _read_tolerances(data: memoryview) -> _Tolerances:
    end = len(data) - _TRAILER.size - 8
    if end < 0 or data[-24:-16] != _MAGIC:
        return _Tolerances()
    import xxhash

    if xxhash.xxh64_intdigest(data[:-8]) != int.from_bytes(data[-8:], "little"):
        raise ProgramError(_DAMAGED)
    start, _, version, _ = _TRAILER.unpack_from(data, end)
    if version != _FORMAT_VERSION:
        raise ProgramError(f"the bundle has format version {version}, and this Edgeling reads 1. Upgrade Edgeling.")
    return decode(_Tolerances, data[start:end])
