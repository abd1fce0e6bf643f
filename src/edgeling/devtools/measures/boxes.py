"""COCO's mean average precision, by pycocotools."""

import contextlib
import io
import json
import logging
import math
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...models.class_list import ClassIndex
from ...models.images import find_files
from ...tasks.files import read_text
from ...tasks.requests import ImageRequest
from .trial import Measured, Trial

log = logging.getLogger(__name__)

_MOST_DETECTIONS = 100  # For each image, as COCO's own scoring has it.
_FORM = "COCO's format has images, annotations and categories, each with an id."


def mean_average_precision(trial: Trial) -> Measured:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    path = trial.annotations or _only_json(trial.data)
    dataset = _read_dataset(path)
    categories = _categories_by_class(dataset["categories"], trial.task.labels, path)
    samples = [(_find_image(trial.data, image["file_name"]), image) for image in dataset["images"]]
    found, scored = [], []
    for detections, request, image in trial.answers(samples, threshold=-math.inf):
        assert isinstance(request, ImageRequest)
        _require_size(request, image, path)
        scored.append(image["id"])
        for each in [each for each in detections if each.index in categories][:_MOST_DETECTIONS]:
            x0, y0, x1, y1 = each.box
            box = [x0, y0, x1 - x0, y1 - y0]
            found.append(
                {"image_id": image["id"], "category_id": categories[each.index], "bbox": box, "score": each.score}
            )
    if not {each["image_id"] for each in dataset["annotations"]} & set(scored):
        raise InputError(f"{path} has no box in the {len(scored)} images that were scored. Give images that have some.")

    precisions = [0.0] * 3
    if found:
        with contextlib.redirect_stdout(io.StringIO()):  # It prints its progress.
            truth = COCO()
            truth.dataset = dataset
            truth.createIndex()
            scoring = COCOeval(truth, truth.loadRes(found), "bbox")
            scoring.params.imgIds = scored
            scoring.evaluate()
            scoring.accumulate()
            scoring.summarize()
        precisions = [100 * float(each) for each in scoring.stats[:3]]
    line = "mAP {:.2f}%  at IoU 0.5 {:.2f}%  at 0.75 {:.2f}%".format(*precisions) + f"  on {len(scored)} images"
    return Measured({**dict(zip(("map", "map50", "map75"), precisions, strict=True)), "images": len(scored)}, line)


def _only_json(folder: Path) -> Path:
    if len(files := list(find_files(folder, {".json"}))) != 1:
        raise InputError(f"{folder} holds {len(files)} JSON files. Name the one in COCO's format with --annotations.")
    return files[0]


def _find_image(folder: Path, name: str) -> Path:
    """Labelling tools write a name with or without its folders, and with either kind of slash."""
    relative = Path(name.replace("\\", "/"))
    places = (folder / relative, folder / relative.name, folder / "images" / relative.name)
    return next((place for place in places if place.is_file()), places[0])


def _read_dataset(path: Path) -> dict[str, Any]:
    """With what pycocotools needs and labelling tools leave out. It takes an annotation's id of 0 for "no match"."""
    try:
        given = json.loads(read_text(path))
        images = [{**image, "id": image["id"], "file_name": str(image["file_name"])} for image in given["images"]]
        categories = [{"id": each["id"], "name": str(each["name"])} for each in given["categories"]]
        annotations = [_annotation(number, each) for number, each in enumerate(given["annotations"], 1)]
        known = {"image_id": {each["id"] for each in images}, "category_id": {each["id"] for each in categories}}
        strays = [(key, each[key]) for each in annotations for key in known if each[key] not in known[key]]
    except KeyError as error:
        raise InputError(f"{path} lacks the key {error}. {_FORM}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not in COCO's format: {error}. {_FORM}") from None
    if strays:
        raise InputError(
            f"an annotation in {path} has the {strays[0][0]} {strays[0][1]!r}, which is not listed. Add it."
        )
    if not images or len(known["image_id"]) < len(images):
        raise InputError(f"{path} lists {'two images with one id' if images else 'no image'}. {_FORM}")
    return {"info": {}, "images": images, "categories": categories, "annotations": annotations}


def _annotation(number: int, given: Any) -> dict[str, Any]:
    x, y, width, height = map(float, given["bbox"])
    return {
        "id": number,
        "image_id": given["image_id"],
        "category_id": given["category_id"],
        "bbox": [x, y, width, height],
        "area": float(given.get("area") or width * height),
        "iscrowd": int(given.get("iscrowd") or 0),
    }


def _categories_by_class(categories: list[dict[str, Any]], labels: tuple[str, ...], path: Path) -> dict[int, Any]:
    """By name, since data sets number the same classes differently. Only a file without labels goes by number."""
    if not any(labels):
        log.warning("The file has no labels, so each category's id is taken as its class number.")
        return {each["id"]: each["id"] for each in categories}
    index = ClassIndex(labels)
    classes = {each["name"]: index.find(each["name"]) for each in categories}
    unknown = [name for name, found in classes.items() if not found]
    shown = ", ".join(map(repr, unknown[:5])) + " ..." * (len(unknown) > 5)
    if len(unknown) == len(classes):
        raise InputError(f"no category of {path} ({shown}) is among the file's labels. Rename them as the model does.")
    if unknown:
        log.warning(f"The model has no class for {shown}, so it misses all their boxes.")
    return {number: each["id"] for each in categories for number in classes[each["name"]]}


def _require_size(request: ImageRequest, image: dict[str, Any], path: Path) -> None:
    stated = image.get("width") or request.width, image.get("height") or request.height
    if tuple(map(str, stated)) not in (
        (str(request.width), str(request.height)),
        (f"{request.width}.0", f"{request.height}.0"),
    ):
        raise InputError(
            f"{request.label} is {request.width}x{request.height} once it is upright, but {path} says "
            f"{stated[0]}x{stated[1]}, so its boxes would not fit. Give the images as they were labelled."
        )
