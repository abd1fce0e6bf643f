"""Finds and opens images as people have them."""

import os
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import InputError

# HEIC needs a Pillow plug-in. It is listed so that such photos are reported as unreadable, not passed over.
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .avif .jp2 .tga .heic .heif".split()  # noqa: SIM905
)


def is_hidden(name: str) -> bool:
    """What operating systems and tools leave in a folder, as `._cat.jpg` and `__MACOSX`."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_files(folder: Path, suffixes: Collection[str], _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files at any depth with one of the suffixes, in any case, in sorted order."""
    if folder.resolve() in _above:  # A link back to a parent.
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"cannot list the folder {folder}: {error.strerror}. Check the path.") from None
    for path in (folder / name for name in names if not is_hidden(name)):
        if path.is_dir():
            yield from find_files(path, suffixes, (*_above, folder.resolve()))
        elif path.suffix.lower() in suffixes:
            yield path


def open_image(path: Path, mode: str = "RGB") -> Image.Image:
    """The image upright, in 8 bits. Alpha is dropped, as timm's and torchvision's loaders drop it."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16") or (image.mode == "I" and np.asarray(image).max() > 255):
                # Pillow's own conversion would clip nearly every pixel to white.
                image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
            return image.convert(mode)
    except UnidentifiedImageError:
        cause = "the file is empty" if path.stat().st_size == 0 else "it is not in a format that Pillow reads"
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
    raise InputError(f"cannot read the image {path}: {cause}.")
