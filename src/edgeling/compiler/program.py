"""The result of an export."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor
from torch.nn import Module

from ..errors import ExportError
from ..format import ProgramFile, read_program, write_atomically
from ..format.spool import Spool
from ..ir import Graph, Origin
from ..partition import Report


def save_file(path: str | os.PathLike[str], data: bytes | Iterable[bytes]) -> None:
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


class _Buffer:
    """The field `Program.buffer`. It may be given a spool, and always gives bytes."""

    def __get__(self, program: "Program | None", owner: type) -> bytes:
        if program is None:
            raise AttributeError("buffer")  # So `dataclass` learns that the field has no default.
        stored = _stored(program)
        return bytes(stored) if isinstance(stored, Spool) else stored

    def __set__(self, program: "Program", stored: bytes | Spool) -> None:
        vars(program)["_stored"] = stored


def _stored(program: "Program") -> bytes | Spool:
    return vars(program)["_stored"]


@dataclass(frozen=True, repr=False)
class Program:
    buffer: _Buffer = _Buffer()
    """The whole .pte file, as bytes. A large one is read into memory only when this is first asked for."""
    origins: Mapping[str, Sequence[tuple[Origin, ...]]]  # type: ignore[misc]  # `buffer` only seems to have a default.
    """For each method, where in the model each instruction comes from."""
    partitions: Sequence[Report] = ()
    """What was delegated, and why the rest was not."""
    captured: Mapping[str, Graph] = field(default_factory=dict, compare=False)
    """Each method before any pass, for bundles and records. A pickled copy goes without."""
    _finishing: Finishing | None = field(default=None, compare=False)

    @cached_property
    def _file(self) -> ProgramFile:
        stored = _stored(self)
        return read_program(stored.mapped() if isinstance(stored, Spool) else stored)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Program, (self.buffer, self.origins, self.partitions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """A file that is already there stays whole unless this succeeds."""
        stored = _stored(self)
        save_file(path, stored.chunks() if isinstance(stored, Spool) else stored)

    def __repr__(self) -> str:
        return f"<edgeling.Program: {', '.join(self.origins)}; {len(_stored(self)):,} bytes>"


def file_of(program: Program) -> ProgramFile:
    """Its tables, which are parsed once however many steps read them."""
    return program._file


def with_finishing(program: Program, finishing: Finishing | None) -> Program:
    return replace(program, buffer=_stored(program), _finishing=finishing)


def finishing_of(program: Program) -> Finishing | None:
    return program._finishing
