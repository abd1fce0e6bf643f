"""Files of named tensors, which are read without running any code that they hold."""

import argparse
import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..errors import ExportError

State = dict[str, torch.Tensor]

_CURE = "Save the tensors alone, with `torch.save(model.state_dict(), path)` or as safetensors."
_CONTAINERS = ("state_dict", "model", "model_state_dict")


def _is_safetensors(start: bytes) -> bool:
    """By content, as a download may have any name. The format starts with a JSON object's length, in 8 bytes."""
    header_length = int.from_bytes(start[:8], "little")
    return header_length < 2**32 and start[8:9] == b"{"


def _read_safetensors(path: Path) -> State:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ExportError(f"cannot read {path}, a damaged safetensors file: {error}. Copy it again.") from error


def _is_torch_archive(path: Path) -> bool:
    return zipfile.is_zipfile(path) and path.suffix != ".safetensors"  # Given a path, torch trusts its suffix.


def _read_pickle(path: Path) -> Any:
    try:
        # Training scripts, timm's among them, store their arguments beside the weights. A Namespace is plain data.
        with torch.serialization.safe_globals([argparse.Namespace]), warnings.catch_warnings(action="ignore"):
            if _is_torch_archive(path):
                return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            with path.open("rb") as file:
                return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and (named := re.search(r"GLOBAL (\S+)", str(error))):
            raise ExportError(
                f"{path} is not a checkpoint of tensors alone: it holds a {named[1]}, and loading that could run "
                f"code. {_CURE}"
            ) from None
        raise ExportError(f"cannot read {path}: it is not a checkpoint, or is damaged or cut short. {_CURE}") from error


def _named_tensors(content: Any) -> State:
    """A training checkpoint has them under one of the usual keys, beside the optimizer's state."""
    if not isinstance(content, Mapping):
        return {}
    for container in _CONTAINERS:
        if isinstance(content.get(container), Mapping):
            content = content[container]
            break
    return {key: value for key, value in content.items() if isinstance(key, str) and isinstance(value, torch.Tensor)}


def _read_start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(9)
    except OSError as error:
        raise ExportError(f"cannot read the weights {path}: {error.strerror}. Check the path.") from error


def is_mapped(path: Path) -> bool:
    """Whether `read_tensors` leaves the tensors in the file until they are used."""
    return _is_safetensors(_read_start(path)) or _is_torch_archive(path)


def read_tensors(path: Path) -> State:
    content = _read_safetensors(path) if _is_safetensors(_read_start(path)) else _read_pickle(path)
    state = _named_tensors(content)
    if not state:
        raise ExportError(f"{path} holds no tensors by name, either bare or under 'state_dict'. {_CURE}")
    return state
