"""From what a model returns to the results that its task needs, in PyTorch."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..errors import ExportError
from ..format import task as tables
from ..frontend import trees
from ..tasks.declarations import Declaration, Embedder
from ..tasks.layout import choice
from .pooling import POOLINGS

_DETECTION_KEYS = ("boxes", "scores", "labels")
_WANTED = {
    tables.IMAGE_CLASSIFICATION: "scores as [batch, classes]",
    tables.TEXT_CLASSIFICATION: "scores as [batch, classes]",
    tables.DETECTION: "boxes as [N, 4], and scores and classes as [N]",
    tables.SEGMENTATION: "scores for two or more classes as [batch, classes, height, width], or integer classes",
    tables.TOKEN_CLASSIFICATION: "scores as [batch, tokens, classes]",
    tables.EMBEDDING: "vectors as [batch, size], or as [batch, tokens, size] with a pooling",
    tables.CTC_SPEECH: "scores as [batch, frames, symbols]",
}


def results_of(task: Declaration, outputs: Any, mask: Tensor | None) -> tuple[Tensor, ...]:
    """`outputs` is nested as `forward` returns it. `mask` is a text's, as floats [1, length]."""
    found = outputs if task.finish is None else task.finish(outputs)
    if task.kind is tables.DETECTION:
        return _detection_results(found)
    tensors = [leaf for leaf in trees.leaves(found) if isinstance(leaf, Tensor)]
    if tensors and isinstance(task, Embedder):
        assert mask is not None
        return (_embedding(task, tensors[0], mask),)
    return tuple(tensors[:1])


def _detection_results(found: Any) -> tuple[Tensor, ...]:
    if isinstance(found, list | tuple) and found and isinstance(found[0], Mapping):  # One for each image.
        found = found[0]
    if isinstance(found, Mapping) and all(key in found for key in _DETECTION_KEYS):
        found = [found[key] for key in _DETECTION_KEYS]
    return tuple(leaf for leaf in trees.leaves(found) if isinstance(leaf, Tensor))


def _embedding(task: Embedder, vectors: Tensor, mask: Tensor) -> Tensor:
    names = [task.pooling] if isinstance(task.pooling, str) else list(task.pooling)
    for name in names:
        choice("pooling", name, list(POOLINGS))
    if vectors.dim() != (3 if names else 2):
        raise _misfit(task, (vectors,))
    if names:
        vectors = torch.cat([POOLINGS[name](vectors.float(), mask[..., None]) for name in names], dim=1)
    if task.project is not None:
        vectors = task.project(vectors)
    return torch.nn.functional.normalize(vectors, dim=-1) if task.normalize else vectors


def _misfit(task: Declaration, results: tuple[Tensor, ...]) -> ExportError:
    found = ", ".join(f"{str(each.dtype).removeprefix('torch.')} {list(each.shape)}" for each in results)
    cure = "Correct the task's finish" if task.finish else "Give the task a finish, which makes them of its outputs"
    return ExportError(
        f"a model that {task.kind.deed} gives {_WANTED[task.kind]}, but this gives {found or 'no tensor'}. {cure}."
    )


def checked_class_count(task: Declaration, results: tuple[Tensor, ...], batch: int, length: int) -> int | None:
    """Refuses results of other shapes than the task needs. None where they do not tell how many classes there are."""
    kind, shape = task.kind, tuple(results[0].shape) if results else ()
    are_floats = bool(results) and results[0].is_floating_point()
    count = None
    if kind is tables.DETECTION:
        fits = len(results) == 3 and len(shape) in (2, 3) and shape[-1] == 4 and results[1].is_floating_point()
        fits = fits and all(each.shape == shape[:-1] for each in results[1:])
    elif kind is tables.SEGMENTATION and not are_floats:
        fits = len(shape) >= 2 and all(size in (1, batch) for size in shape[:-2])
    elif kind is tables.SEGMENTATION:
        fits = len(shape) in (3, 4) and 2 <= (count := shape[-3]) < 2**16 and shape[:-3] in ((), (batch,))
    elif kind in (tables.TOKEN_CLASSIFICATION, tables.CTC_SPEECH):
        fits = are_floats and len(shape) in (2, 3) and shape[:-2] in ((), (batch,))
        fits = fits and (kind is tables.CTC_SPEECH or shape[-2] == length)
        count = shape[-1] if fits else None
    else:
        fits = are_floats and (len(shape) == 1 or (shape[:1] == (batch,) and all(size == 1 for size in shape[2:])))
        count = shape[min(1, len(shape) - 1)] if fits else None
    if not fits:
        raise _misfit(task, results)
    return count
