"""Finds out whether our preprocessing gives the pixels that a library's own transform gives."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image

from ..format.task import Extent
from ..tasks.declarations import Photo, photo_of
from .preprocessing import Preprocessing, prepare_photo

# Wide and tall, larger and smaller than most models' inputs, with margins that are odd and even.
_TRIAL_SIZES = ((333, 500), (641, 427), (97, 150), (90, 301))
_ANY_SIDE = Extent(1, 1 << 13, 1)
# Libraries round differently inside a resize, and may pick different pixels where two are equally near.
_MOST_LEVELS_OFF = 2.5
_MOST_SHARE_OFF = 0.02


class Transform:
    """A library's way from an image to a model's input, as seen on a few trial images."""

    def __init__(self, function: Callable[[Image.Image], Any], channels: int = 3) -> None:
        self._function = function
        self._mode = "L" if channels == 1 else "RGB"
        # Noise, because a shift by one pixel or another filter changes all of it. It stays clear of black and white,
        # where releases of Pillow clip a filter's overshoot differently.
        generator = np.random.default_rng(0)
        noises = [generator.integers(32, 224, (*size, 3), dtype=np.uint8) for size in _TRIAL_SIZES]
        self._images = [Image.fromarray(noise).convert(self._mode) for noise in noises]
        self._results = [np.asarray(function(image)) for image in self._images]

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width of every result. None if they depend on the image, or a result is not one image."""
        shape, *others = {result.shape for result in self._results}
        return (shape[1], shape[2]) if len(shape) == 3 and not others else None

    def of_colour(self, colour: str) -> np.ndarray:
        """Each channel's value in the middle of an image of one colour."""
        result = np.asarray(self._function(Image.new(self._mode, (64, 64), colour)), np.float64)
        return result[:, result.shape[1] // 2, result.shape[2] // 2]

    def first_match(self, candidates: Iterable[Preprocessing]) -> Preprocessing | None:
        return next(filter(self.matches, candidates), None)

    def matches(self, steps: Preprocessing) -> bool:
        return steps.mode == self._mode and self.closest([photo_of(steps)]) is not None

    def closest(self, candidates: Iterable[Photo]) -> Photo | None:
        """Of those that give the same pixels, or nearly."""
        errors = [(error, photo) for photo in candidates if (error := self._mean_error(photo)) is not None]
        return min(errors, key=lambda pair: pair[0])[1] if errors else None

    def _mean_error(self, photo: Photo) -> float | None:
        """In levels. None if the pixels are not the same."""
        std = np.abs(np.atleast_1d(photo.std))[:: -1 if photo.bgr else 1]
        channels = Extent.only(max(np.size(photo.mean), std.size))
        errors = []
        for image, theirs in zip(self._images, self._results, strict=True):
            ours = prepare_photo(photo, (channels, _ANY_SIDE, _ANY_SIDE), np.asarray(image))
            if ours.shape != theirs.shape:
                return None
            levels_off = np.abs(ours - theirs) * 255 * std[:, None, None]
            if np.mean(levels_off <= _MOST_LEVELS_OFF) < 1 - _MOST_SHARE_OFF:
                return None
            errors.append(levels_off.mean())
        return float(np.mean(errors))


def unmatched_warning(transform: str) -> str:
    return (
        f"Edgeling's preprocessing does not give the same pixels as {transform}, so the file gets none. Prepare the "
        "inputs with that, and give them as .npy files."
    )
