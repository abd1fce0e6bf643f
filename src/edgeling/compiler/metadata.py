"""Checks a program's metadata at export, so that a mistake in it does not first show on the device."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import ExportError
from ..format.metadata import LABEL_KEYS, ImageSteps, MetadataError, fit_labels, read_labels
from ..ir import Graph, Size, TensorType, Value

_READERS = {**dict.fromkeys(LABEL_KEYS, read_labels), "preprocessing": ImageSteps.from_json}


def checked_metadata(metadata: Mapping[str, Any] | None, graphs: Iterable[Graph] = ()) -> dict[str, Any]:
    """The metadata as it will come back from the file. Given the methods' graphs, it is compared with them too."""
    try:
        stored = json.loads(json.dumps(dict(metadata or {})))
    except (TypeError, ValueError, RecursionError) as error:
        raise ExportError(f"metadata must be a dict of what JSON can hold: {error}.") from error
    for key, read in _READERS.items():
        try:
            if stored.get(key):
                read(stored[key])
        except MetadataError as error:
            raise ExportError(
                f"metadata['{key}'] is not valid: {error}. If it is data of your own, store it under another key."
            ) from None
    if methods := list(graphs):
        for key in LABEL_KEYS:
            if stored.get(key):
                _compare_labels(key, stored[key], methods)
        if stored.get("preprocessing"):
            _compare_preprocessing(ImageSteps.from_json(stored["preprocessing"]), methods)
    return stored


def _shapes(values: Iterable[Any]) -> list[tuple[Size, ...]]:
    return [value.shape for value in values if isinstance(value, Value) and isinstance(value.type, TensorType)]


def _compare_labels(key: str, given: Any, graphs: Sequence[Graph]) -> None:
    """A misfit is only a warning, since an app may read the labels for a purpose of its own."""
    labels = read_labels(given)
    outputs = [shape for graph in graphs for shape in _shapes(graph.outputs)]
    if any(len(labels) in shape[1:] or shape == (len(labels),) for shape in outputs):
        return
    if isinstance(given, str):
        raise ExportError(f"metadata['{key}'] is the text {given!r:.60}. Give a list with a name for each class.")
    if outputs and len(outputs[0]) == 2 and isinstance(count := outputs[0][1], int):
        _, doubt = fit_labels(labels, count)
        if doubt:
            warnings.warn(f"the {key} in the metadata {doubt}. Give one for each class, in order.", stacklevel=2)


def _compare_preprocessing(steps: ImageSteps, graphs: Sequence[Graph]) -> None:
    def takes_images(shape: tuple[Size, ...]) -> bool:
        pairs = zip(reversed(shape), reversed(steps.shape), strict=False)
        return len(shape) >= 3 and all(size == made or not isinstance(size, int) for size, made in pairs)

    inputs = [shape for graph in graphs for shape in _shapes(graph.inputs)]
    channels_first = [(shape[3], *shape[1:3]) for shape in inputs if len(shape) == 4]
    if not any(map(takes_images, inputs + channels_first)):
        warnings.warn(
            f"the preprocessing in the metadata makes images of {list(steps.shape)}, but the model takes "
            f"{', '.join(str(list(shape)) for shape in inputs) or 'no tensor'}, so it cannot be run on a photo. "
            "Correct 'size', 'mean' and 'std'.",
            stacklevel=2,
        )
