"""Building a plug-in when it is first needed, and keeping it in the cache."""

import hashlib
import logging
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ...errors import ProgramError
from ..folders import cache_folder, source_folder

log = logging.getLogger(__name__)

_BUILD_SECONDS = 900


def host_compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _build(command: Sequence[str], library: Path, failure: str) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = Path(folder, library.name)
        try:
            done = subprocess.run(
                [*command, "-o", str(built)], capture_output=True, text=True, errors="replace", timeout=_BUILD_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ProgramError(f"{failure}\n{error}") from None
        if done.returncode:
            raise ProgramError(f"{failure}\n{done.stderr[:2000]}")
        built.replace(library)


def build_plugin(
    delegate: str,
    compiler: Sequence[str],
    arguments: Callable[[Path], Sequence[str]],
    sources: Iterable[str],
    variant: str,
    cure: str,
) -> Path:
    """`arguments` takes the folder of the native sources, and `sources` are globs within it. `variant` tells apart
    what the arguments do not, such as the machine, or the version of a library."""
    native = source_folder() / "native"
    digest = hashlib.sha256(repr((variant, arguments(Path()))).encode())
    for path in (path for pattern in sources for path in sorted(native.glob(pattern))):
        digest.update(path.read_bytes())
    library = cache_folder() / "plugins" / f"{delegate}-{digest.hexdigest()[:16]}" / f"libedgeling_{delegate}.so"
    try:
        if not library.exists():
            log.info(f"Building the plug-in for {variant}. This is done once.")
            failure = f"cannot build the plug-in of target {delegate} for {variant}. {cure}"
            _build([*compiler, *arguments(native)], library, failure)
    except OSError as error:
        raise ProgramError(
            f"cannot build the plug-in in {library.parent}: {error.strerror}. Make room, or set EDGELING_CACHE to "
            "another folder."
        ) from error
    return library
