"""How `edgeling run` shows and saves a model's outputs."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..devtools.accuracy import top_classes
from ..format import write_atomically

SHOWN_CLASSES, _SHOWN_VALUES = 5, 8


@dataclass(frozen=True)
class Shown:
    """One call."""

    entry: dict[str, Any]
    """For JSON."""
    lines: list[str]
    arrays: dict[str, Any]
    """For -o."""


def first_of_batch(value: Any, batch: int) -> Any:
    has_batch = np.ndim(value) > 0 and len(value) == batch
    return value[:1] if has_batch else value


def best_classes(scores: np.ndarray, labels: tuple[str, ...]) -> list[dict[str, Any]]:
    """The best classes. Their probabilities are the scores' softmax, unless the model has taken that itself."""
    scores = scores.ravel().astype(np.float64)
    is_softmax = scores.min() >= 0 and abs(scores.sum() - 1) < 1e-3
    shares = scores if is_softmax else np.exp(scores - scores.max())
    return [
        {
            "class": i,
            "label": labels[i] if labels else None,
            "score": scores[i],
            "probability": shares[i] / shares.sum(),
        }
        for i in top_classes(scores, SHOWN_CLASSES).tolist()
    ]


def class_lines(classes: list[list[dict[str, Any]]]) -> list[str]:
    lines = []
    for row, best in enumerate(classes):
        if len(classes) > 1:
            lines.append(f" item {row}")
        lines += [f"  {c['probability']:6.1%}  {c['label'] or 'class'} ({c['class']})" for c in best]
    return lines


def summary(name: str, value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    first = array.ravel()[:_SHOWN_VALUES].tolist()
    return {"name": name, "dtype": str(array.dtype), "shape": list(array.shape), "first_values": first}


def output_line(output: dict[str, Any]) -> str:
    shown = [f"{value:.5g}" if isinstance(value, float) else str(value) for value in output["first_values"]]
    more = " ..." if np.prod(output["shape"]) > len(shown) else ""
    return f"  {output['name']}: {output['dtype']} {output['shape']}  {' '.join(shown)}{more}"


def save(path: Path, calls: list[dict[str, Any]]) -> None:
    """The outputs of several calls are joined along the first axis, or numbered where their shapes differ."""
    arrays: dict[str, Any] = {}
    for name, first in calls[0].items():
        if first is None:
            continue
        parts = [call[name] for call in calls]
        if len(parts) == 1:
            arrays[name] = first
        elif len({np.shape(part)[1:] for part in parts}) > 1:
            arrays |= {f"{name}.{index}": part for index, part in enumerate(parts)}
        else:
            arrays[name] = np.concatenate([np.atleast_1d(part) for part in parts])
    # numpy.savez takes the names as keywords, so that an output could not be called "file".
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)
    write_atomically(path, buffer.getbuffer())
