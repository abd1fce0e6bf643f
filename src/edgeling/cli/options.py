"""The arguments that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..devices import DEVICE_NAMES
from ..errors import InputError

MODEL_HELP = "timm:NAME, torchvision:NAME, hf:REPO_OR_DIR, llama, a .pt2 file, or path.py:factory."

File = Annotated[Path, typer.Argument(metavar="FILE", help="A .pte file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object. Logs go to standard error.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="Threads to run on. [default: one per core, at most 8]")]
MethodName = Annotated[str | None, typer.Option(metavar="NAME", help="The method to call. [default: forward]")]
DeviceName = Annotated[str, typer.Option(metavar="NAME", help=f"Where to run: {DEVICE_NAMES}.")]
AdbHost = Annotated[str | None, typer.Option(metavar="HOST[:PORT]", help="The adb server that has the device.")]
MemoryLimit = Annotated[
    int | None, typer.Option(metavar="BYTES", min=1, help="Refuse a program that needs more. [default: 16 GiB]")
]


def check_output(path: Path, *inputs: Path) -> None:
    """Refuses before the work is done, not after."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of the file to write.")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}. Create it, or write elsewhere.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path} is not writable. Write elsewhere.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also an input of this command, and would be lost. Write elsewhere.")
