"""torchvision's detectors, from an image that is already resized and normalized to its boxes."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim
from torchvision import models
from torchvision.models.detection.image_list import ImageList

from ...errors import ExportError
from ..randomize import randomize

# The height and width of the example for a dynamic size. It is small, since export and the check run the model on it.
_EXAMPLE_SIZE = (200, 264)
_USUAL_CLASSES = 91

# By the end of a last layer's path: the mean and the standard deviation that its results get with random weights.
# Few classes' scores then pass the threshold, none is rounded to 1, and each box stays near its anchor.
_LAST_LAYERS = {
    "rpn.head.cls_logits": (0.0, 1.0),
    "rpn.head.bbox_pred": (0.0, 0.2),
    "box_predictor.cls_score": (0.0, 1.5),
    "box_predictor.bbox_pred": (0.0, 1.0),
    "classification_head.cls_logits": (-4.5, 1.0),
    "regression_head.bbox_ctrness": (1.0, 1.0),
    "regression_head.bbox_reg": (0.5, 0.2),
}
_SSD_LAST_LAYERS = {"classification_head": (0.0, 1.0), "regression_head": (0.0, 1.0)}


class _PaddingOnly:
    """Takes the place of a detector's transform, for an image that has been resized and normalized."""

    def __init__(self, transform: Any) -> None:
        self._transform = transform

    def __call__(self, images: list[Tensor], targets: None) -> tuple[ImageList, None]:
        padded = self._transform.batch_images(images, self._transform.size_divisible)
        return ImageList(padded, [(image.shape[1], image.shape[2]) for image in images]), targets

    def postprocess(self, detections: Any, sizes: Any, original_sizes: Any) -> Any:
        return detections


class Detector(nn.Module):
    """One of torchvision's detectors, without the resizing and the normalization of its `transform`."""

    checkpoint_prefix = "model."

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.training = model.training

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """`image` is `[1, 3, height, width]`. The boxes are x0, y0, x1, y1 in its pixels, and the best comes first."""
        twin = copy.copy(self.model)  # It shares the model's layers.
        vars(twin)["transform"] = _PaddingOnly(self.model.transform)
        (found,) = twin.forward([image[0]])
        return {name: found[name] for name in ("boxes", "scores", "labels")}


def detector_source(
    name: str, weights: Any, pretrained: bool, size: tuple[int, int] | None, class_count: int | None = None
) -> tuple[Detector, tuple[Tensor], Any]:
    """The module, its example inputs and its `dynamic_shapes`.

    `weights` is one of the model's weights in torchvision, and `size` a fixed height and width. Without that, the
    module takes every size that the model's transform can give.
    """
    with torch.random.fork_rng(devices=()):
        torch.manual_seed(0)
        chosen = weights if pretrained else None
        model = models.get_model(name, weights=chosen, weights_backbone=None, num_classes=class_count).eval()
    detector, transform = Detector(model), model.transform
    fixed_size = transform.fixed_size and transform.fixed_size[::-1]  # torchvision has the width first.
    if fixed_size and size and tuple(size) != fixed_size:
        raise ExportError(
            f"torchvision:{name} takes only images of {fixed_size[0]}x{fixed_size[1]}, not {size[0]}x{size[1]}. "
            "Leave the size out."
        )
    if not pretrained:
        randomize_detector(detector, _clouds(fixed_size or _EXAMPLE_SIZE))
    if static_size := fixed_size or size:
        return detector, (_clouds(static_size),), None
    sides = {axis: Dim.DYNAMIC(min=1, max=transform.max_size) for axis in (2, 3)}
    return detector, (_clouds(_EXAMPLE_SIZE),), (sides,)


def classes_in(checkpoint: Mapping[str, Tensor], name: str) -> int | None:
    """Their count, if it is not the usual one. A layer that scores them has some rows for each."""
    usual = models.get_model(name, weights_backbone=None, num_classes=_USUAL_CLASSES).state_dict()
    for key, tensor in checkpoint.items():
        own = next((usual[end] for end in (key, key.partition(".")[2]) if end in usual), tensor)
        if ("cls_score" in key or "classification_head" in key) and own.shape[:1] != tensor.shape[:1]:
            return max(len(tensor) * _USUAL_CLASSES // len(own), 1)
    return None


def _clouds(size: tuple[int, int]) -> Tensor:
    """Noise with detail at every scale, as a photo has. To deep layers, plain noise looks the same everywhere."""
    generator = torch.Generator().manual_seed(0)
    octaves = [torch.randn(1, 3, 2**octave, 2**octave, generator=generator) for octave in range(1, 9)]
    image = torch.stack([F.interpolate(octave, size, mode="bilinear") for octave in octaves]).sum(0)
    return image / image.std()


def _last_layers(model: Any) -> dict[nn.Module, tuple[float, float]]:
    """The layers that give scores and box offsets, with the mean and the deviation that their results should have."""
    if isinstance(model, models.detection.ssd.SSD):
        return {
            list(level.modules())[-1]: wanted
            for head, wanted in _SSD_LAST_LAYERS.items()
            for level in model.head.get_submodule(head).module_list
        }
    named = model.named_modules()
    return {layer: wanted for path, layer in named for end, wanted in _LAST_LAYERS.items() if path.endswith(end)}


@torch.no_grad()
def randomize_detector(detector: Detector, image: Tensor) -> None:
    """Gives it random weights under which it finds boxes with distinct scores, in this image and in photos.

    A fresh detector's last layers give nearly the same result for every anchor, so it finds nothing, or only ties.
    """
    generator = torch.Generator().manual_seed(0)
    for path, layer in detector.model.named_modules():
        if "head" in path and isinstance(layer, nn.Conv2d):  # They start so small that the image would fade out.
            nn.init.kaiming_normal_(layer.weight, generator=generator)
    randomize(detector, (image,))
    pending = _last_layers(detector.model)

    def rescale(layer: Any, inputs: Any, result: Tensor) -> Tensor:
        if layer not in pending:  # The levels of a pyramid share it, and the first has the most anchors.
            return result
        mean, deviation = pending.pop(layer)
        gain = deviation / result.std()
        layer.weight.mul_(gain)
        layer.bias.sub_(result.mean()).mul_(gain).add_(mean)
        return layer.forward(*inputs)

    hooks = [layer.register_forward_hook(rescale) for layer in pending]
    try:
        detector(image)
    finally:
        for hook in hooks:
            hook.remove()
