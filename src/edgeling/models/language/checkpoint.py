"""A language model's tensors, which may lie in several files."""

from collections.abc import Iterable
from pathlib import Path

import torch

from ...errors import ExportError
from ...ir.deferred import Deferred, outline_of
from ..checkpoint import is_mapped, read_tensors
from .weights import FLOATS

_MOST_MAPPED_BYTES = 2**26


class _LargeFile:
    """What has been read of a mapped file stays in memory until the mapping is closed, so it is often mapped anew."""

    def __init__(self, path: Path, tensors: dict[str, torch.Tensor]) -> None:
        self._path, self._tensors, self._bytes_read = path, tensors, 0

    def deferred(self, name: str) -> Deferred:
        """Floats come as float32 at once, since a narrower copy on the way would leave a hole in the heap."""
        stored = self._tensors[name]
        outline = outline_of(stored).float() if stored.dtype in FLOATS else outline_of(stored)
        return Deferred.of(outline, lambda: self._read(name, outline.dtype))

    def _read(self, name: str, dtype: torch.dtype) -> torch.Tensor:
        stored = self._tensors[name].detach()
        self._bytes_read += stored.nbytes
        if self._bytes_read > _MOST_MAPPED_BYTES:
            self._tensors, self._bytes_read = read_tensors(self._path), 0
        return stored.to(dtype, copy=True)


def _read_lazily(path: Path) -> dict[str, torch.Tensor]:
    """A large file's tensors are deferred. A loader that widens or joins them then never holds both forms of all."""
    tensors = read_tensors(path)
    are_plain = all(tensor.layout == torch.strided and not tensor.is_meta for tensor in tensors.values())
    if not (are_plain and is_mapped(path) and path.stat().st_size > _MOST_MAPPED_BYTES):
        return tensors
    file = _LargeFile(path, tensors)
    return {name: file.deferred(name) for name in tensors}


def read_checkpoint(paths: Iterable[Path]) -> dict[str, torch.Tensor]:
    """The tensors of all of the files, each of which has whole tensors."""
    tensors: dict[str, torch.Tensor] = {}
    for path in paths:
        # torch.compile wraps a module, and its state_dict shows that.
        found = {name.removeprefix("_orig_mod."): tensor for name, tensor in _read_lazily(path).items()}
        if twice := sorted(found.keys() & tensors.keys()):
            raise ExportError(f"'{twice[0]}' is in '{path}' and in another file too. Copy the checkpoint again.")
        tensors |= found
    return tensors
