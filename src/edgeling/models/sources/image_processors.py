"""Our preprocessing for a Hugging Face image processor.

A processor's settings do not tell what it does, since each class reads them in its own way. So they only suggest
candidates, and the one that is recorded has given the same pixels as the processor itself.
"""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from ...tasks.declarations import Photo, photo_of
from ..image_comparison import Transform, unmatched_warning
from ..preprocessing import Fit, Preprocessing

log = logging.getLogger(__name__)

Size = tuple[int, int]
_USUAL_CROP = 224 / 256  # LeViT's processor has it in its code.
_YOLOS_PATCH = 16  # Likewise.


@dataclass(frozen=True)
class ImageInput:
    size: Size | None = None
    """Height and width. None where the processor does not tell."""
    preprocessing: Preprocessing | None = None
    photo: Photo | None = None
    """The same for a task, which can follow the processor more closely, and to any size."""
    processor: Any = None


def image_input(processor: Any, channels: int, any_size: bool = False) -> ImageInput:
    """With `any_size`, the model's input may follow a processor whose results keep a photo's proportions."""
    settings = processor.to_dict()
    size = steps = photo = None
    # Some processors need more than an image, such as a text, and each fails in its own way.
    with contextlib.suppress(Exception):
        transform = Transform(lambda image: processor(images=image, return_tensors="pt")["pixel_values"][0], channels)
        if size := transform.size:
            steps = transform.first_match(_candidates(settings, transform, size))
            photo = transform.closest(_with_each_resizer(photo_of(steps))) if steps else None
        elif any_size:
            photo = transform.closest(_proportional_candidates(settings, transform))
    if photo is None:
        log.warning(unmatched_warning(type(processor).__name__))
    return ImageInput(size or _declared_size(settings), steps, photo, processor)


def _with_each_resizer(photo: Photo) -> list[Photo]:
    return [replace(photo, resizer=resizer) for resizer in ("pillow", "torch")]


def _interpolation(settings: Mapping[str, Any]) -> str:
    resample = settings.get("resample")
    return "bilinear" if resample is None else Image.Resampling(resample).name.lower()


def _proportional_candidates(settings: Mapping[str, Any], transform: Transform) -> Iterator[Photo]:
    box = settings["size"]
    mean, std = _normalization(settings, transform, bgr=False)
    plain = Photo(mean=mean, std=std, resize=box["shortest_edge"], longest=box["longest_edge"])
    for multiple in (1, _YOLOS_PATCH):
        yield from _with_each_resizer(replace(plain, multiple=multiple, interpolation=_interpolation(settings)))


def _declared_size(settings: Mapping[str, Any]) -> Size | None:
    if not settings.get("do_resize") or settings.get("do_pad"):
        return None
    box = (settings.get("do_center_crop") and settings.get("crop_size")) or settings.get("size") or {}
    return (box["height"], box["width"]) if box.get("height") else None


def _candidates(settings: Mapping[str, Any], transform: Transform, size: Size) -> Iterator[Preprocessing]:
    if "data_config" in settings:  # A timm model in transformers' wrapper.
        from .timm_models import preprocessing_of

        yield preprocessing_of(settings["data_config"])
        return
    interpolation = _interpolation(settings)
    for bgr in (False, True):
        mean, std = _normalization(settings, transform, bgr)
        for fit, resize in _resizings(settings, size):
            yield Preprocessing(size, resize, fit, interpolation, mean, std, floor_centre=True, bgr=bgr)


def _resizings(settings: Mapping[str, Any], size: Size) -> Iterator[tuple[Fit, Size]]:
    box = settings.get("size") or {}
    if box.get("height"):
        yield Fit.STRETCH, (box["height"], box["width"])
    if side := box.get("shortest_edge") or box.get("height"):
        for kept_by_crop in (1, settings.get("crop_pct") or _USUAL_CROP):
            short = int(side / kept_by_crop)
            yield Fit.SHORT_SIDE, (short, short)
    yield Fit.STRETCH, size


def _normalization(
    settings: Mapping[str, Any], transform: Transform, bgr: bool
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and the deviation, measured on black and white. Some processors shift or divide a second time."""
    black, white = transform.of_colour("black"), transform.of_colour("white")
    if bgr:
        black, white = black[::-1], white[::-1]
    std = 1 / (white - black)
    mean = -black * std
    return _tidied(mean, settings.get("image_mean")), _tidied(std, settings.get("image_std"))


def _tidied(measured: np.ndarray, declared: Any) -> tuple[float, ...]:
    """The declared numbers if they are the measured ones, which carry float32's rounding."""
    if np.shape(declared) == measured.shape and np.allclose(measured, declared, rtol=1e-5, atol=0):
        return tuple(map(float, declared))
    return tuple(float(f"{value:.7g}") for value in measured)
