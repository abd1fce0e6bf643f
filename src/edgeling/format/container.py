"""A .pte file around its tables: the header, the segments and the trailer."""

import json
import mmap
import os
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import ProgramError
from . import records
from .tables import decode, encode

SIGNATURE_KEY = "edgeling.signature"
MANIFEST_KEY = "edgeling.manifest"
OWNS_STATE_SPEC = "edgeling.owns_state"
"""The compile spec of a blob whose mutable buffers are the delegate's to keep."""

_IDENTIFIER = b"ET12"
_ALIGNMENT = 64
_HEADER_OFFSET = 8  # it follows the root table's offset and the identifier
_HEADER = struct.Struct("<4sIQQQ")  # magic, its own length, the tables' size, the segments' base and size
_TRAILER = struct.Struct("<8sII")  # magic, the format's version, zero; the checksum follows
_CHECKSUM = struct.Struct("<Q")

Chunk = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Pending:
    """A chunk that is made only when its turn comes to be written."""

    size: int
    make: Callable[[], Chunk]

    def __len__(self) -> int:
        return self.size


Piece = Chunk | Pending


def _concatenate(groups: Sequence[Sequence[Piece]]) -> tuple[list[Piece], list[records.Segment]]:
    """The groups' chunks with padding that aligns each group, and where each lies."""
    chunks: list[Piece] = []
    places, end = [], 0
    for group in groups:
        padding = bytes(-end % _ALIGNMENT)
        chunks += [padding, *group]
        places.append(records.Segment(end + len(padding), sum(map(len, group))))
        end = places[-1].offset + places[-1].size
    return chunks, places


def _format_version(plans: Sequence[records.ExecutionPlan]) -> int:
    """The lowest that will do. A runtime of version 1 would not reset the buffers that a delegate owns."""
    delegates = [delegate for plan in plans for delegate in plan.delegates]
    owns_state = any(spec.key == OWNS_STATE_SPEC for delegate in delegates for spec in delegate.compile_specs)
    return 2 if owns_state else 1


def _with_checksum(pieces: Sequence[Piece]) -> Iterator[Chunk]:
    import xxhash  # only writing needs it, and a device only reads

    checksum = xxhash.xxh64()
    for piece in pieces:
        chunk = piece.make() if isinstance(piece, Pending) else piece
        checksum.update(chunk)
        yield chunk
    yield _CHECKSUM.pack(checksum.intdigest())


def stream_program(
    plans: Sequence[records.ExecutionPlan],
    constants: Sequence[Piece],
    initial_values: Sequence[Chunk],
    named_data: Mapping[str, Chunk],
    inline_blobs: Sequence[bytes] = (),
    segment_blobs: Sequence[bytes] = (),
) -> tuple[int, Iterator[Chunk]]:
    """A whole file's size, and its chunks.

    A tensor's `data_index` is its position among the constants or the initial values, from 1. A delegate's index is
    the position of its blob in one of the two lists, from 0.
    """
    segments: list[Sequence[Piece]] = [[blob] for blob in segment_blobs]

    def add_segment(tensors: Sequence[Piece]) -> records.Subsegments:
        chunks, places = _concatenate([[tensor] for tensor in tensors])
        segments.append(chunks if any(map(len, chunks)) else [bytes(_ALIGNMENT)])
        return records.Subsegments(len(segments) - 1, (0, *(place.offset for place in places)))

    constant_offsets = add_segment(constants)
    mutable_offsets = (add_segment(initial_values),) if initial_values else ()
    names = tuple(records.NamedData(key, len(segments) + index) for index, key in enumerate(named_data))
    body, places = _concatenate(segments + [[data] for data in named_data.values()])
    inline = tuple(map(records.InlineData, inline_blobs))
    program = records.Program(0, tuple(plans), (), inline, tuple(places), constant_offsets, mutable_offsets, names)

    tables = encode(program, _IDENTIFIER)
    size = len(tables) + _HEADER.size
    base = size + -size % _ALIGNMENT
    # The header goes between the identifier and the tables, so the offset of the root table grows by its size.
    struct.pack_into("<I", tables, 0, struct.unpack_from("<I", tables)[0] + _HEADER.size)
    tables[_HEADER_OFFSET:_HEADER_OFFSET] = _HEADER.pack(b"eh00", _HEADER.size, size, base, sum(map(len, body)))
    pieces = [tables, bytes(base - size), *body, _TRAILER.pack(b"EDGELING", _format_version(plans), 0)]
    return sum(map(len, pieces)) + _CHECKSUM.size, _with_checksum(pieces)


def write_program(
    plans: Sequence[records.ExecutionPlan],
    constants: Sequence[Chunk],
    initial_values: Sequence[Chunk],
    named_data: Mapping[str, Chunk],
) -> bytes:
    """A small file without delegates, in one piece."""
    _, chunks = stream_program(plans, constants, initial_values, named_data)
    return b"".join(chunks)


def _segment_base(data: memoryview) -> int:
    """0 for a file without the header. Older stock files have one that ends after this field."""
    fields = struct.Struct("<4s12xQ")  # the header's magic and the base
    if len(data) < _HEADER_OFFSET + fields.size:
        return 0
    magic, base = fields.unpack_from(data, _HEADER_OFFSET)
    return base if magic == b"eh00" else 0


def _segment(
    program: records.ProgramOutline, source: str | os.PathLike[str] | Chunk, base: int, index: int
) -> memoryview:
    if index < len(program.segments):
        place = program.segments[index]
        data = _read_part(source, base + place.offset, place.size)
        if len(data) == place.size:
            return data
    raise ProgramError("the file is cut short or damaged: a segment lies outside it. Export or copy it again.")


@dataclass(frozen=True)
class ProgramFile:
    """What a file holds, whoever wrote it."""

    program: records.Program
    data: memoryview

    @property
    def segment_base(self) -> int:
        return _segment_base(self.data)

    def segment(self, index: int) -> memoryview:
        return _segment(self.program, self.data, self.segment_base, index)

    def blob(self, delegate: records.Delegate) -> bytes | memoryview:
        place = delegate.data or records.DataReference()
        return self.segment(place.index) if place.in_segment else self.program.inline_delegate_data[place.index].data

    def named_data(self, key: str) -> memoryview | None:
        return next((self.segment(entry.segment) for entry in self.program.named_data if entry.key == key), None)

    @property
    def signature(self) -> records.Signature | None:
        """None in a stock file."""
        data = self.named_data(SIGNATURE_KEY)
        return None if data is None else decode(records.Signature, data)

    @property
    def manifest(self) -> dict[str, Any]:
        """Empty in a stock file."""
        try:
            return json.loads(bytes(self.named_data(MANIFEST_KEY) or b"{}"))
        except ValueError as error:
            raise ProgramError("the file is damaged: its manifest is not JSON. Export or copy it again.") from error


def map_file(source: str | os.PathLike[str] | Chunk) -> memoryview:
    if isinstance(source, str | os.PathLike):
        try:
            with open(source, "rb") as file:
                source = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except ValueError:
            source = b""
        except OSError as error:
            raise ProgramError(f"cannot read '{source!s}': {error.strerror}.") from error
    return memoryview(source)


def _check_kind(start: Chunk) -> None:
    if start[4:7] == b"BP0":
        raise ProgramError("this is a bundled program (.bpte), not a .pte file. Run it with `edgeling verify`.")
    if start[4:8] != _IDENTIFIER:
        raise ProgramError(f"{'not a .pte file' if start else 'the file is empty'}. Make one with `edgeling export`.")


def _read_part(source: str | os.PathLike[str] | Chunk, start: int, size: int) -> memoryview:
    """Less where the file ends. It is not mapped, so the result outlives any change to the file."""
    if not isinstance(source, str | os.PathLike):
        return memoryview(source)[start : start + size]
    try:
        with open(source, "rb") as file:
            available = os.fstat(file.fileno()).st_size - start
            if available <= 0:
                return memoryview(b"")
            file.seek(start)
            return memoryview(file.read(min(size, available)))
    except OSError as error:
        raise ProgramError(f"cannot read '{source!s}': {error.strerror}.") from error


def _read_outline(source: str | os.PathLike[str] | Chunk) -> tuple[records.ProgramOutline, int]:
    """Also the base of the segments."""
    start = _read_part(source, 0, _HEADER_OFFSET + _HEADER.size)
    _check_kind(start)
    base = _segment_base(start)
    tables = _read_part(source, 0, base or sys.maxsize)  # a file without segments has nothing but tables
    return decode(records.ProgramOutline, tables), base


def read_program(source: str | os.PathLike[str] | Chunk | ProgramFile) -> ProgramFile:
    """Read a path or bytes. This does not verify the checksum, or that a runtime can run the program."""
    if isinstance(source, ProgramFile):  # So that a caller who has parsed the file can spare others that.
        return source
    data = map_file(source)
    _check_kind(data)
    file = ProgramFile(decode(records.Program, data), data)
    for index in range(len(file.program.segments)):
        file.segment(index)
    return file


def read_named_data(source: str | os.PathLike[str] | Chunk, key: str) -> memoryview | None:
    """Without reading the methods."""
    outline, base = _read_outline(source)
    for entry in outline.named_data:
        if entry.key == key:
            return _segment(outline, source, base, entry.segment)
    return None


def read_containers(source: str | os.PathLike[str] | Chunk) -> list[tuple[str, str]]:
    """How each method's inputs and outputs nest, as a stock file gives it, without reading the rest."""
    plans = _read_outline(source)[0].plans
    return [(plan.containers.inputs, plan.containers.outputs) if plan.containers else ("", "") for plan in plans]
