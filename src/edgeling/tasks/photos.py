"""Opens images as people have them."""

import contextlib
import logging
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from ..errors import InputError

log = logging.getLogger(__name__)

# What turns a photo upright, by its EXIF orientation. `ImageOps.exif_transpose` also writes all of the other tags
# anew, and so fails on any of them that is damaged.
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OVERSHOOT = 0.05  # A filter leaves float pixels up to about this share outside their range.


def open_image(path: Path, mode: str = "RGB") -> Image.Image:
    """The image upright, in 8 bits. Alpha is dropped, as timm's and torchvision's loaders drop it."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path) as file:
            file.load()
            return _upright(file, mode, path)
    except UnidentifiedImageError:
        cause = "the file is empty" if path.stat().st_size == 0 else "it is not in a format that Pillow reads"
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise many kinds on a damaged file.
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
    raise InputError(f"cannot read the image {path}: {cause}.")


def upright_pixels(image: Image.Image) -> np.ndarray:
    """Those of an image that the caller has opened, as RGB."""
    try:
        return np.asarray(_upright(image, "RGB", "the image"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the image: {str(error).rstrip('.')}.") from None


def _upright(file: Image.Image, mode: str, path: Path | str) -> Image.Image:
    image = _in_eight_bits(file, path).convert(mode)
    _warn_if_drawn_in_alpha(file, image, path)
    turn = _turn_to_upright(file, path)
    return image if turn is None else image.transpose(turn)


class _JpegWithoutResolution(JpegImagePlugin.JpegImageFile):
    """Pillow takes a JPEG for no image at all if its EXIF resolution is a single letter or byte."""

    def _read_dpi_from_exif(self) -> None:
        pass


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        with contextlib.suppress(SyntaxError):  # It is not a JPEG.
            file = _JpegWithoutResolution(path)
            if file.width * file.height <= (Image.MAX_IMAGE_PIXELS or math.inf):  # `Image.open` has such a limit.
                return file
            file.close()
        raise


def _turn_to_upright(file: Image.Image, path: Path | str) -> Image.Transpose | None:
    try:
        return _TO_UPRIGHT.get(int(file.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # Likewise on damaged EXIF data.
        log.warning(f"The EXIF orientation of {path} is damaged. Taking the image as it is stored.")
        return None


def _in_eight_bits(file: Image.Image, path: Path | str) -> Image.Image:
    """Pillow's own conversion does not scale, so that 16-bit images would be white and float ones black."""
    if not file.mode.startswith(("I", "F")):
        return file
    values = np.asarray(file)
    levels = values * np.float32(255 / _value_of_white(file, values, path))
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def _value_of_white(file: Image.Image, values: np.ndarray, path: Path | str) -> int:
    if file.mode.startswith("I;16"):
        bits = getattr(file, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))[0]  # A TIFF may have 12.
        return 2**bits - 1
    if file.mode == "I" and file.format in ("PNG", "PPM"):  # These have at most 16 bits, which Pillow widens.
        return 65535
    # Floats and 32-bit integers have no range of their own, so it is the first usual one that holds them.
    is_float = file.mode == "F"
    margin = _OVERSHOOT if is_float else 0
    usual_whites = (1, 255) if is_float else (255, 65535)
    least, most = values.min(), values.max()
    for white in usual_whites:
        if -margin * most <= least and most <= (1 + margin) * white:
            if white != usual_whites[0]:
                log.warning(f"{path} does not say which value is white. Its largest is {most:g}, so taking {white}.")
            return white
    raise ValueError(
        f"its values run from {least:g} to {most:g}, so it is not known which are black and white. Save it with 8 or "
        "16 bits or as floats from 0 to 1, or give the model's input as an .npy file"
    )


def _warn_if_drawn_in_alpha(file: Image.Image, converted: Image.Image, path: Path | str) -> None:
    """A drawing is often black everywhere, on a background that is black too, but transparent."""
    has_alpha = file.mode.endswith("A") or "transparency" in file.info
    if has_alpha and converted.getcolors(maxcolors=1):
        least, most = file.convert("RGBA").getchannel("A").getextrema()
        if least != most:
            log.warning(f"{path} is of one colour once its transparency is dropped. Save it on a background.")
