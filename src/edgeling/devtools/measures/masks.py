"""Mean intersection over union, from scikit-learn's confusion matrix over all pixels."""

import logging
from pathlib import Path

import numpy as np
from PIL import Image

from ...errors import InputError
from ...models.images import IMAGE_SUFFIXES, find_files
from .trial import Measured, Trial

log = logging.getLogger(__name__)

_IGNORED = 255
_FORM = "A mask is a grey or palette PNG with its photo's name and size, in which each pixel is a class number."


def mean_iou(trial: Trial) -> Measured:
    from sklearn.metrics import confusion_matrix

    pixels: dict[tuple[int, int], int] = {}  # By the true class and the one that was found.
    count = 0
    for found, request, path in trial.answers(_photos_and_masks(trial.data, trial.annotations)):
        truth = _read_mask(path, len(trial.task.labels))
        if truth.shape != found.mask.shape:
            raise InputError(f"{path} is {truth.shape[1]}x{truth.shape[0]}, unlike {request.label}. {_FORM}")
        counted = truth != _IGNORED if len(trial.task.labels) <= _IGNORED else np.ones(truth.shape, bool)
        count += 1
        classes = np.union1d(truth[counted], found.mask[counted]).tolist()
        if len(classes) < 2:  # scikit-learn warns of a matrix so small.
            classes = [*classes, -1, -2]
        matrix = (
            confusion_matrix(truth[counted], found.mask[counted], labels=classes) if counted.any() else np.zeros((0, 0))
        )
        for row, column in zip(*matrix.nonzero(), strict=True):
            pair = classes[row], classes[column]
            pixels[pair] = pixels.get(pair, 0) + int(matrix[row, column])
    if not pixels:
        raise InputError(f"every pixel of the masks is {_IGNORED}, which is not scored. {_FORM}")

    def union(index: int) -> int:
        return sum(number for pair, number in pixels.items() if index in pair)

    present = sorted({index for pair in pixels for index in pair} - {np.iinfo(np.uint16).max})
    by_class = {index: 100 * pixels.get((index, index), 0) / union(index) for index in present}
    mean = float(np.mean(list(by_class.values())))
    right = 100 * sum(pixels.get((index, index), 0) for index in present) / sum(pixels.values())
    figures = {"mean_iou": mean, "pixel_accuracy": right, "iou": by_class, "images": count}
    return Measured(
        figures, f"mean IoU {mean:.2f}% over {len(present)} classes  pixels {right:.2f}%  on {count} images"
    )


def _photos_and_masks(folder: Path, masks: Path | None) -> list[tuple[Path, Path]]:
    photos = folder / "images" if (folder / "images").is_dir() else folder
    masks = masks or folder / "masks"
    if not masks.is_dir() or masks.resolve() == photos.resolve():
        raise InputError(f"{masks} is no folder of masks. Name one with --annotations. {_FORM}")
    by_name = {path.relative_to(masks).with_suffix(""): path for path in find_files(masks, {".png"})}
    listed = [path for path in find_files(photos, IMAGE_SUFFIXES) if masks.resolve() not in path.resolve().parents]
    pairs = [(path, by_name[name]) for path in listed if (name := path.relative_to(photos).with_suffix("")) in by_name]
    if not pairs:
        raise InputError(f"none of the {len(listed)} photos in {photos} has a mask in {masks}. {_FORM}")
    if len(pairs) < len(listed):
        log.warning(f"Passing over {len(listed) - len(pairs)} photo(s) that have no mask.")
    return pairs


def _read_mask(path: Path, class_count: int) -> np.ndarray:
    try:
        with Image.open(path) as image:
            mask = np.asarray(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the mask {path}: {error}. {_FORM}") from None
    if mask.ndim == 3 and mask.shape[2] >= 3 and (mask[..., :3] == mask[..., :1]).all():  # Grey, saved as colour.
        mask = mask[..., 0]
    if mask.ndim != 2:
        raise InputError(f"the mask {path} has colours, which do not tell the classes. {_FORM}")
    mask = mask.astype(np.int32)
    if class_count == 2 and np.array_equal(np.unique(mask), [0, _IGNORED]):
        raise InputError(f"the mask {path} is black and white, and {_IGNORED} means 'not scored'. Save the class as 1.")
    if class_count and (largest := mask[mask != _IGNORED].max(initial=0)) >= class_count:
        raise InputError(
            f"the mask {path} holds {largest}, but the model's classes are 0 to {class_count - 1}. {_FORM}"
        )
    return mask
