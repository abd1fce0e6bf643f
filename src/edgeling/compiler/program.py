"""The result of an export."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor
from torch.nn import Module

from ..errors import ExportError
from ..format import ProgramFile, read_program, write_atomically
from ..ir import Graph, Origin
from ..partition import Report


def save_file(path: str | os.PathLike[str], data: bytes) -> None:
    try:
        write_atomically(path, data)
    except OSError as error:
        reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise ExportError(f"cannot write '{os.fspath(path)}': {reason}. Choose another path.") from error


@dataclass(frozen=True)
class Finishing:
    """A task's finishing program, and what it is checked against."""

    program: "Program"
    module: Module
    example: tuple[Tensor, ...]


@dataclass(frozen=True, repr=False)
class Program:
    buffer: bytes
    """The whole .pte file."""
    origins: Mapping[str, Sequence[tuple[Origin, ...]]]
    """For each method, where in the model each instruction comes from."""
    partitions: Sequence[Report] = ()
    """What was delegated, and why the rest was not."""
    captured: Mapping[str, Graph] = field(default_factory=dict, compare=False)
    """Each method before any pass, for bundles and records. A pickled copy goes without."""
    _finishing: Finishing | None = field(default=None, compare=False)

    @cached_property
    def _file(self) -> ProgramFile:
        return read_program(self.buffer)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Program, (self.buffer, self.origins, self.partitions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """A file that is already there stays whole unless this succeeds."""
        save_file(path, self.buffer)

    def __repr__(self) -> str:
        return f"<edgeling.Program: {', '.join(self.origins)}; {len(self.buffer):,} bytes>"


def file_of(program: Program) -> ProgramFile:
    """Its tables, which are parsed once however many steps read them."""
    return program._file


def finishing_of(program: Program) -> Finishing | None:
    return program._finishing
