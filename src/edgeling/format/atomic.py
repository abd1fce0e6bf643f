"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path


def _replace(target: Path, temporary: Path) -> None:
    try:
        os.replace(temporary, target)
    except PermissionError as error:
        if sys.platform == "win32":
            error.strerror = "the file is read-only, or in use, as by a loaded model that has not been closed"
        raise


def write_atomically(path: str | os.PathLike[str], data: bytes | bytearray | memoryview | Iterable[bytes]) -> None:
    """Write beside the file, then rename. A running model that has mapped the old file keeps it.

    Windows refuses to replace such a file.
    """
    chunks = [data] if isinstance(data, bytes | bytearray | memoryview) else data
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as file:
            file.writelines(chunks)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".edgeling-{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        _replace(target, temporary)
    except BaseException as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError):
            error.filename = os.fspath(path)
        raise
