"""The parts of torchvision that cannot be traced for every number of boxes or size of image, in forms that can."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor


def _kept_boxes(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    torch._check(dets.dim() == 2 and scores.dim() == 1, lambda: "nms takes boxes as [N, 4] and scores as [N]")
    torch._check(dets.shape[1] == 4, lambda: f"a box has 4 coordinates, not {dets.shape[1]}")
    torch._check(dets.shape[0] == scores.shape[0], lambda: "nms needs one score for each box")
    return dets.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@functools.cache
def _let_suppression_keep_few_boxes() -> None:
    """torchvision tells tracing that `nms` keeps at least two. The correction lasts, as the graph is traced again."""
    torch.library.register_fake("torchvision::nms", _kept_boxes, allow_override=True)


def _decode(coder: Any, codes: Tensor, boxes: list[Tensor]) -> Tensor:
    """For each box, one decoded box for each four of its codes."""
    joined = torch.cat(boxes)
    if isinstance(joined.shape[0], int) or codes.dim() != 2:
        codes = codes.reshape(joined.shape[0], -1)
    return coder.decode_single(codes, joined).unflatten(1, (codes.shape[1] // 4, 4))


def _topk_min(input: Tensor, orig_kval: int, axis: int) -> Any:
    """Python's `min` would ask which of the two is less."""
    return torch.sym_min(orig_kval, input.shape[axis])


def _batch_images(transform: Any, images: list[Tensor], size_divisible: int = 32) -> Tensor:
    """Pads them to one size, which is a multiple of `size_divisible`. torchvision rounds it as a Python float."""

    def padded_size(axis: int) -> Any:
        sizes: list[Any] = [image.shape[axis] for image in images]
        largest = functools.reduce(torch.sym_max, sizes)
        return (largest + size_divisible - 1) // size_divisible * size_divisible

    height, width = padded_size(1), padded_size(2)
    padded = [F.pad(image[None], (0, width - image.shape[2], 0, height - image.shape[1])) for image in images]
    return padded[0] if len(padded) == 1 else torch.cat(padded)


def _in_the_example(shape: Any) -> list[Any]:
    return [size.node.hint if isinstance(size, torch.SymInt) else size for size in shape]


def _with_the_examples_sizes(setup_scales: Callable[..., Any]) -> Callable[..., Any]:
    """A region pooler works out its feature maps' strides in its first call, and keeps them for images of any size."""

    def setup(features: list[Tensor], image_shapes: list[Any], *canonical: int) -> Any:
        feature_shapes = [SimpleNamespace(shape=_in_the_example(feature.shape)) for feature in features]
        return setup_scales(feature_shapes, list(map(_in_the_example, image_shapes)), *canonical)

    return setup


def _ssd_detections(
    ssd: Any, head_outputs: dict[str, Tensor], image_anchors: list[Tensor], image_shapes: list[Any]
) -> list[dict[str, Tensor]]:
    """All classes at once. torchvision's loop makes a size from tensor data for each, which takes minutes to trace.

    The best candidates of a class that pass the threshold are the same whichever of the two tests comes first.
    """
    from torchvision.ops import batched_nms, clip_boxes_to_image

    detections = []
    for index, (anchors, image_shape) in enumerate(zip(image_anchors, image_shapes, strict=True)):
        boxes = ssd.box_coder.decode_single(head_outputs["bbox_regression"][index], anchors)
        boxes = clip_boxes_to_image(boxes, image_shape)
        by_class = head_outputs["cls_logits"][index].softmax(-1)[:, 1:].t()  # Class 0 is the background.
        passing = torch.where(by_class > ssd.score_thresh, by_class, -math.inf)  # NaN would count as the best.
        best_scores, best_anchors = passing.topk(_topk_min(passing, ssd.topk_candidates, 1))
        classes, ranks = torch.where(best_scores > ssd.score_thresh)
        boxes, scores, labels = boxes[best_anchors[classes, ranks]], best_scores[classes, ranks], classes + 1
        kept = batched_nms(boxes, scores, labels, ssd.nms_thresh)[: ssd.detections_per_img]
        detections.append({"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]})
    return detections


@contextlib.contextmanager
def traceable_detection() -> Iterator[None]:
    """A model that uses torchvision has imported it."""
    if "torchvision.models.detection" not in sys.modules:
        yield
        return
    from torchvision.models import detection
    from torchvision.ops import poolers

    _let_suppression_keep_few_boxes()
    with (
        mock.patch.object(detection._utils.BoxCoder, "decode", _decode),
        mock.patch.object(detection._utils, "_topk_min", _topk_min),
        mock.patch.object(detection.transform.GeneralizedRCNNTransform, "batch_images", _batch_images),
        mock.patch.object(detection.ssd.SSD, "postprocess_detections", _ssd_detections),
        mock.patch.object(poolers, "_setup_scales", _with_the_examples_sizes(poolers._setup_scales)),
    ):
        yield
