"""Where the native sources are, and where what is built from them is kept."""

import os
from pathlib import Path

from ..errors import EdgelingError


def cache_folder() -> Path:
    if chosen := os.environ.get("EDGELING_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgeling"


def source_folder() -> Path:
    """The checkout, or what a wheel holds of it."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "sources", package.parents[1]):
        if (folder / "native" / "CMakeLists.txt").is_file():
            return folder
    raise EdgelingError(f"the native sources are missing from {package}. Install Edgeling again.")
