"""Finds images, and other inputs, in folders as people have them."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ..errors import InputError
from ..tasks.files import IMAGE_SUFFIXES

__all__ = ["IMAGE_SUFFIXES", "find_files", "is_hidden"]


def is_hidden(name: str) -> bool:
    """What operating systems and tools leave in a folder, as `._cat.jpg` and `__MACOSX`."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_files(folder: Path, suffixes: Collection[str], _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files at any depth with one of the suffixes, in any case, in sorted order."""
    if folder.resolve() in _above:  # A link back to a parent.
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"cannot list the folder {folder}: {error.strerror}. Check the path.") from None
    for path in (folder / name for name in names if not is_hidden(name)):
        if path.is_dir():
            yield from find_files(path, suffixes, (*_above, folder.resolve()))
        elif path.suffix.lower() in suffixes:
            yield path
