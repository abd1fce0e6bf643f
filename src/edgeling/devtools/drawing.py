"""A photo with its detections or its segments drawn on it."""

import colorsys
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..errors import InputError
from ..format import write_atomically
from ..tasks.answers import Detection, Segmentation
from ..tasks.photos import open_image

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}
_GOLDEN_RATIO = 0.618034  # Steps of this share of a circle keep neighbouring classes' hues far apart.
_MOST_NAMED_SEGMENTS = 12
_BACKGROUNDS = ("background", "__background__")

Colour = tuple[int, int, int]


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"it is not clear what kind of picture {path} is. End its name in .png or .jpg.")
    return _FORMATS[path.suffix.lower()]


def draw(photo: Path, answer: Sequence[Detection] | Segmentation, path: Path) -> None:
    image = open_image(photo)
    if isinstance(answer, Segmentation):
        image = _with_segments(image, answer)
    else:
        _add_boxes(image, answer)
    encoded = io.BytesIO()
    image.save(encoded, format_of(path))
    write_atomically(path, encoded.getbuffer())


def _colour(index: int) -> Colour:
    red, green, blue = (round(255 * share) for share in colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, 0.65, 1))
    return red, green, blue


def _text_size(image: Image.Image) -> int:
    return max(11, max(image.size) // 40)


def _add_tag(image: Image.Image, text: str, x: float, y: float, colour: Colour) -> None:
    """Dark text on the colour, with its top left corner as near to the place as the image allows."""
    pen, size = ImageDraw.Draw(image), _text_size(image)
    font, line = ImageFont.load_default(size), " ".join(text.split())
    width, height = pen.textlength(line, font) + size / 2, 1.3 * size
    x, y = max(min(x, image.width - width), 0), max(min(y, image.height - height), 0)
    pen.rectangle((x, y, x + width, y + height), fill=colour)
    pen.text((x + size / 4, y), line, "black", font)


def _add_boxes(image: Image.Image, detections: Sequence[Detection]) -> None:
    """The tags lie above all boxes, and the best one's above the others."""
    limits = (image.width - 1, image.height - 1) * 2
    boxes = [(found, np.clip(np.nan_to_num(found.box), 0, limits).tolist()) for found in reversed(detections)]
    for found, (x0, y0, x1, y1) in boxes:
        corners = (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
        ImageDraw.Draw(image).rectangle(corners, outline=_colour(found.index), width=max(2, _text_size(image) // 6))
    for found, (x0, y0, _, _) in boxes:
        text = f"{found.label or found.index} {found.score:.0%}"
        _add_tag(image, text, x0, y0 - 1.3 * _text_size(image), _colour(found.index))


def _with_segments(image: Image.Image, found: Segmentation) -> Image.Image:
    shown = [segment for segment in found.segments if segment.label.lower() not in _BACKGROUNDS]
    tints = np.zeros((1 << 16, 4), np.uint8)
    for segment in shown:
        tints[segment.index] = (*_colour(segment.index), 140)
    image = Image.alpha_composite(image.convert("RGBA"), Image.fromarray(tints[found.mask])).convert("RGB")
    for row, segment in enumerate(shown[:_MOST_NAMED_SEGMENTS]):
        text = f"{segment.label or segment.index} {segment.share:.0%}"
        _add_tag(image, text, 0, 1.3 * _text_size(image) * row, _colour(segment.index))
    return image
