"""A language model's tensors, which may lie in several files."""

from collections.abc import Iterable
from pathlib import Path

import torch

from ...errors import ExportError
from ..checkpoint import read_tensors


def read_checkpoint(paths: Iterable[Path]) -> dict[str, torch.Tensor]:
    """The tensors of all of the files, each of which has whole tensors."""
    tensors: dict[str, torch.Tensor] = {}
    for path in paths:
        # torch.compile wraps a module, and its state_dict shows that.
        found = {name.removeprefix("_orig_mod."): tensor for name, tensor in read_tensors(path).items()}
        if twice := sorted(found.keys() & tensors.keys()):
            raise ExportError(f"'{twice[0]}' is in '{path}' and in another file too. Copy the checkpoint again.")
        tensors |= found
    return tensors
