"""Files of named tensors, which are mapped, and read without running any code that they hold."""

import pickle
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from ...errors import ExportError

_WRAPPERS = ("model", "state_dict")


def _read_torch(path: Path) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise ExportError(
            f"'{path}' is not a checkpoint of tensors alone, and loading other objects could run code. "
            "Save it with torch.save(model.state_dict(), FILE), or as safetensors."
        ) from error


def _read_file(path: Path) -> dict[str, torch.Tensor]:
    try:
        with open(path, "rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        if is_safetensors:
            from safetensors.torch import load_file

            return load_file(path)
        content = _read_torch(path)
    except ExportError:
        raise
    except Exception as error:  # Each way of being damaged has an exception of its own.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200] or type(error).__name__
        raise ExportError(f"cannot read '{path}': {cause.rstrip('.')}. Check the path, or copy it again.") from error
    for key in _WRAPPERS:
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    if not isinstance(content, Mapping):
        raise ExportError(f"'{path}' holds a {type(content).__name__}, not tensors by name. Save the state_dict().")
    # torch.compile wraps a module, and its state_dict shows that.
    return {str(name).removeprefix("_orig_mod."): item for name, item in content.items() if torch.is_tensor(item)}


def read_checkpoint(paths: Iterable[Path]) -> dict[str, torch.Tensor]:
    """The tensors of all of the files, each of which has whole tensors."""
    tensors: dict[str, torch.Tensor] = {}
    for path in paths:
        found = _read_file(path)
        if twice := sorted(found.keys() & tensors.keys()):
            raise ExportError(f"'{twice[0]}' is in '{path}' and in another file too. Copy the checkpoint again.")
        tensors |= found
    return tensors
