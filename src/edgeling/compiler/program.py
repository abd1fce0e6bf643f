"""The result of an export."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import ExportError
from ..format import write_atomically
from ..ir import Origin
from ..partition import Report


@dataclass(frozen=True, repr=False)
class Program:
    buffer: bytes
    """The whole .pte file."""
    origins: Mapping[str, Sequence[tuple[Origin, ...]]]
    """For each method, where in the model each instruction comes from."""
    partitions: Sequence[Report] = ()
    """What was delegated, and why the rest was not."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """A file that is already there stays whole unless this succeeds."""
        try:
            write_atomically(path, self.buffer)
        except OSError as error:
            reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
            raise ExportError(f"cannot write '{os.fspath(path)}': {reason}. Choose another path.") from error

    def __repr__(self) -> str:
        return f"<edgeling.Program: {', '.join(self.origins)}; {len(self.buffer):,} bytes>"
