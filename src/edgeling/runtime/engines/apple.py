"""The plug-in of target apple. MLX has no stable binary interface, so it is built here, against the MLX that is
installed, when it is first needed."""

import hashlib
import importlib.metadata
import logging
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from ...errors import ProgramError
from ..folders import cache_folder, source_folder
from ..plugins import Plugin

log = logging.getLogger(__name__)

_INSTALL = 'Install Edgeling with its extra, as in `pip install ".[apple]"`.'
_UNITS = ("delegates/apple/plugin.cpp", "core/flatbuffer.cpp")
_HEADERS = ("delegates/apple/*.h", "core/flatbuffer.h", "core/base.h", "include/edgeling.h")
_BUILD_SECONDS = 900


def _find_mlx() -> tuple[Path, str]:
    """Its folder and its version, without importing it."""
    try:
        installed = importlib.metadata.distribution("mlx")
    except importlib.metadata.PackageNotFoundError:
        raise ProgramError(f"the program needs the delegate 'apple', which runs on MLX. {_INSTALL}") from None
    folder = Path(str(installed.locate_file("mlx"))).resolve()
    if not any(folder.glob("lib/libmlx.*")):
        raise ProgramError(f"the program needs the delegate 'apple', and {folder} lacks MLX's library. {_INSTALL}")
    return folder, installed.version


def compiler_arguments(native: Path, mlx: Path) -> list[str]:
    """All but the compiler and the output. `native` holds the sources, and `mlx` has include/ and lib/."""
    return [
        *("-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"),
        *(f"-I{native}", f"-I{native / 'include'}", "-isystem", str(mlx / "include")),
        *(str(native / unit) for unit in _UNITS),
        *(f"-L{mlx / 'lib'}", "-lmlx", "-Xlinker", "-rpath", "-Xlinker", str(mlx / "lib")),
    ]


def _build(native: Path, mlx: Path, version: str, library: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    cure = "It needs a C++20 compiler: on a Mac, run `xcode-select --install`. CXX names another."
    log.info(f"Building the plug-in for MLX {version}. This is done once.")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = Path(folder, library.name)
        command = [*compiler, *compiler_arguments(native, mlx), "-o", str(built)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_BUILD_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ProgramError(f"cannot build the plug-in of target apple: {error}. {cure}") from None
        if done.returncode:
            raise ProgramError(
                f"cannot build the plug-in of target apple against MLX {version}. {cure} It also needs the version of "
                f"MLX that the extra names. {_INSTALL}\n{done.stderr[:2000]}"
            )
        built.replace(library)


def plugin() -> Plugin:
    (mlx, version), native = _find_mlx(), source_folder() / "native"
    digest = hashlib.sha256(repr((version, compiler_arguments(Path(), mlx))).encode())
    for path in (path for pattern in (*_UNITS, *_HEADERS) for path in sorted(native.glob(pattern))):
        digest.update(path.read_bytes())
    library = cache_folder() / "plugins" / f"apple-{digest.hexdigest()[:16]}" / "libedgeling_apple.so"
    try:
        if not library.exists():
            _build(native, mlx, version, library)
    except OSError as error:
        raise ProgramError(
            f"cannot build the plug-in in {library.parent}: {error.strerror}. Make room, or set EDGELING_CACHE to "
            "another folder."
        ) from error
    return Plugin(library)
