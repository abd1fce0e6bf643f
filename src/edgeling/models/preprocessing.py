"""From a photo to a model's input, for a model that has preprocessing and need not have a task."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..format.metadata import Fit, ImageSteps
from ..format.tables import encode
from ..format.task import IMAGE_CLASSIFICATION, Extent, Parts
from ..tasks.declarations import ImageClassifier, Photo, photo_of
from ..tasks.layout import Layout, input_record
from ..tasks.photos import open_image
from ..tasks.requests import image_request
from ..tasks.steps import Steps

__all__ = ["Fit", "Preprocessing", "prepare_photo"]

_IMAGENET_CROP = 224 / 256  # The share of each side that the crop keeps.


@functools.lru_cache(maxsize=8)
def _steps(photo: Photo, extents: tuple[Extent, ...]) -> Steps:
    record = input_record(ImageClassifier(replace(photo, channels_last=False)), [Layout("image", "float32", extents)])
    return Steps(Parts(encode(record)))


def prepare_photo(photo: Photo, extents: tuple[Extent, ...], image: Any, name: str = "") -> np.ndarray:
    """As float32 [channels, height, width], by the native code of tasks."""
    request = replace(image_request(IMAGE_CLASSIFICATION, image), label=name)
    return _steps(photo, extents).inputs(request)[0][0]


class Preprocessing(ImageSteps):
    """Carries out the steps that a file records."""

    @classmethod
    def imagenet(cls, height: int, width: int) -> "Preprocessing":
        resize = math.floor(height / _IMAGENET_CROP), math.floor(width / _IMAGENET_CROP)
        return cls((height, width), resize, Fit.SHORT_SIDE if height == width else Fit.COVER)

    @property
    def mode(self) -> str:
        """Pillow's, for the images that it takes."""
        return "L" if len(self.mean) == 1 else "RGB"

    def __call__(self, path: Path) -> np.ndarray:
        """The image as float32 [channels, height, width]."""
        return self.apply(open_image(path, self.mode), str(path))

    def apply(self, image: Image.Image, name: str) -> np.ndarray:
        return prepare_photo(photo_of(self), tuple(map(Extent.only, self.shape)), np.asarray(image), name)
