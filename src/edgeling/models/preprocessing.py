"""From a photo to a model's input, without torch. The arithmetic is that of timm's and torchvision's transforms."""

import math
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError, ProgramError
from .images import open_image

MAX_RESIZED_PIXELS = 1 << 26


class Fit(StrEnum):
    """How the image meets the `resize` box."""

    SHORT_SIDE = "short-side"  # The short side becomes the box's; the long side is rounded down.
    COVER = "cover"
    CONTAIN = "contain"  # The border has the mean colour.
    STRETCH = "stretch"


@dataclass(frozen=True)
class Preprocessing:
    """Resize, cut `size` out of the centre, scale to 0..1 and normalize. Sizes are (height, width)."""

    size: tuple[int, int]
    resize: tuple[int, int]
    fit: Fit = Fit.SHORT_SIDE
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    floor_centre: bool = False  # Transformers rounds an odd margin down; the others round it to even.

    @classmethod
    def imagenet(cls, height: int, width: int) -> "Preprocessing":
        resize = math.floor(height / 0.875), math.floor(width / 0.875)
        return cls((height, width), resize, Fit.SHORT_SIDE if height == width else Fit.COVER)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Preprocessing":
        try:
            values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
            return cls(**{**values, "fit": Fit(fields["fit"])})
        except (KeyError, TypeError, ValueError):
            raise ProgramError("this version cannot read the file's preprocessing. Export the model again.") from None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return (
            f"{self.interpolation} resize to {self.resize[0]}x{self.resize[1]} ({self.fit}), centre crop to "
            f"{self.size[0]}x{self.size[1]}, mean {list(self.mean)}, std {list(self.std)}"
        )

    def __call__(self, path: Path) -> np.ndarray:
        """The image as float32 [channels, height, width]."""
        image = open_image(path, "L" if len(self.mean) == 1 else "RGB")
        height, width = self._resized(image.height, image.width)
        if height * width > MAX_RESIZED_PIXELS:
            raise InputError(
                f"the image {path} is {image.width}x{image.height}, and would resize to more than "
                f"{MAX_RESIZED_PIXELS} pixels. Crop it."
            )
        image = image.resize((width, height), Image.Resampling[self.interpolation.upper()])
        fill = tuple(round(255 * m) if self.fit is Fit.CONTAIN else 0 for m in self.mean)
        canvas = Image.new(image.mode, (self.size[1], self.size[0]), fill)
        canvas.paste(image, (self._offset(width, self.size[1]), self._offset(height, self.size[0])))
        pixels = np.atleast_3d(np.asarray(canvas, np.float32)) / np.float32(255)
        pixels = (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray(pixels.transpose(2, 0, 1))

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if self.fit is Fit.STRETCH:
            return self.resize
        if self.fit is Fit.SHORT_SIDE:
            short, long = self.resize[0], int(self.resize[0] * max(height, width) / min(height, width))
            return (short, long) if height <= width else (long, short)
        ratio = (min if self.fit is Fit.COVER else max)(height / self.resize[0], width / self.resize[1])
        return max(round(height / ratio), 1), max(round(width / ratio), 1)

    def _offset(self, have: int, want: int) -> int:
        if have < want:
            return (want - have) // 2
        return -((have - want) // 2 if self.floor_centre else round((have - want) / 2))
