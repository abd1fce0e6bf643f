"""How DETR and its relatives turn their queries into boxes. Each has its own way, which no setting tells."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...errors import ExportError

Decoding = Callable[[Any], tuple[Tensor, Tensor, Tensor]]
"""From the model's outputs to boxes from 0 to 1, scores and classes."""


def _corners(boxes: Tensor) -> Tensor:
    centres, sizes = boxes[..., :2], boxes[..., 2:]
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def _best_class_of_each(outputs: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The last class stands for no object."""
    scores, classes = outputs["logits"][0].softmax(-1)[:, :-1].max(-1)
    return _corners(outputs["pred_boxes"][0]), scores, classes


def _best_pairs(count: int, outputs: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Of a query and a class, each of which is scored on its own."""
    logits = outputs["logits"][0]
    best, places = logits.flatten().topk(count)
    return _corners(outputs["pred_boxes"][0])[places // logits.shape[1]], best.sigmoid(), places % logits.shape[1]


def decoding_of(processor: Any, outputs: Any) -> Decoding:
    """The one that gives the processor's objects for random outputs of the model's shapes."""
    refusal = ExportError(f"Edgeling cannot follow how {type(processor).__name__} makes boxes of the model's outputs.")
    trial, generator = copy.copy(outputs), torch.Generator().manual_seed(0)
    try:
        trial["logits"] = torch.randn(outputs["logits"].shape, generator=generator)
        trial["pred_boxes"] = torch.rand(outputs["pred_boxes"].shape, generator=generator)
        (theirs,) = processor.post_process_object_detection(trial, threshold=0.0, target_sizes=torch.ones(1, 2))
    except Exception as error:  # It has other outputs, or wants more than these.
        raise refusal from error
    for decoding in (_best_class_of_each, functools.partial(_best_pairs, len(theirs["scores"]))):
        pairs = zip(decoding(trial), (theirs[key] for key in ("boxes", "scores", "labels")), strict=True)
        if all(ours.shape == wanted.shape and torch.allclose(ours, wanted, atol=1e-5) for ours, wanted in pairs):
            return decoding
    raise refusal
