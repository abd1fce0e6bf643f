"""Compiling firmware's sources, with a cache of objects that all programs share."""

import contextlib
import hashlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import DeviceError
from ..format import write_atomically
from ..runtime.folders import cache_folder
from .sources import CXX_FLAGS, FLAGS, INCLUDES, included, optimization

_KEPT_BYTES = 100 << 20
_SECONDS = 600


def run_compiler(command: Sequence[str], folder: Path) -> str:
    try:
        finished = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_SECONDS,
            check=False,
        )
    except OSError as error:
        raise DeviceError(f"cannot run {command[0]}: {error.strerror}. Give the name or path of a compiler.") from None
    except subprocess.TimeoutExpired:
        raise DeviceError(f"{command[0]} did not finish in {_SECONDS} s. Check that it runs by itself.") from None
    text = finished.stdout.decode(errors="replace")
    if finished.returncode:
        lines = text.splitlines()
        first = next((n for n, line in enumerate(lines) if "error" in line or "undefined" in line), 0)
        raise DeviceError(
            f"the firmware did not build with {command[0]}, which must take GCC's flags and have C++17 and a C "
            "library. It said:\n" + "\n".join(lines[first : first + 12])
        )
    return text


def write_tree(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def compile_all(
    compiler: Sequence[str], names: Sequence[str], files: Mapping[str, bytes], folder: Path, *, cached: bool = True
) -> list[str]:
    """The objects' names in `folder`, which holds the files. The compiler's own flags come last, and so win.

    Without the cache, the command is the user's. It then runs in the user's folder, so that its paths hold.
    """
    cache, root = cache_folder() / "firmware", Path() if cached else folder
    version = run_compiler([compiler[0], "--version"], folder) if cached else ""

    def build(name: str) -> str:
        flags = (
            optimization(name),
            *FLAGS,
            *CXX_FLAGS * name.endswith(".cpp"),
            *(f"-I{root / each}" for each in INCLUDES),
        )
        command = [compiler[0], *flags, *compiler[1:], "-c", str(root / name), "-o", str(root / f"{name}.o")]
        digest = hashlib.sha256(repr((version, command)).encode())
        for each in included(name, files):
            digest.update(hashlib.sha256(files[each]).digest())
        kept, made = cache / f"{digest.hexdigest()[:32]}.o", folder / f"{name}.o"
        if not cached or not _restore(kept, made):
            run_compiler(command, folder if cached else Path())
            with contextlib.suppress(OSError):  # Without a cache, the next build is only slower.
                if cached:
                    cache.mkdir(parents=True, exist_ok=True)
                    content = made.read_bytes()
                    write_atomically(kept, hashlib.sha256(content).digest() + content)
        return f"{name}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(build, names))
    with contextlib.suppress(OSError):
        _prune(cache)
    return objects


def _prune(cache: Path) -> None:
    """Those that were used last stay."""
    total = 0
    for facts, path in sorted(((path.stat(), path) for path in cache.glob("*.o")), key=lambda each: -each[0].st_mtime):
        if (total := total + facts.st_size) > _KEPT_BYTES:
            path.unlink()


def _restore(kept: Path, made: Path) -> bool:
    """An entry starts with the hash of the rest."""
    try:
        entry = kept.read_bytes()
        kept.touch()
    except OSError:
        return False
    return entry[:32] == hashlib.sha256(entry[32:]).digest() and bool(made.write_bytes(entry[32:]))
