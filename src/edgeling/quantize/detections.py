"""Which rows of a detector's outputs to compare, to tell what rounding or quantization has changed.

Row by row, a good detector would seem ruined. There are two kinds, which are known by their outputs' names:

- `logits` and `pred_boxes`, as in transformers. Each row answers a *query*, and most queries find nothing. Their boxes
  are thrown away, and swing widely with the smallest change of the input.
- `boxes` and `labels`, as in torchvision. The rows are what suppression has left, best first. One box more, or two
  scores that change places, and each row is beside another's.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_BY_QUERY = ("pred_boxes", "last_hidden_state")
_LEAST_SCORE = 0.5
_LEAST_OVERLAP = 0.5
_MOST_BOXES = 4000  # Each is compared with each other one, which takes memory.
_MARGIN = 1e-3  # Of the largest coordinate.
_TIED = 1e-4  # Float32's rounding moves a score by less than this share of it.
_LEAST_FOUND_AGAIN = 0.5  # Below this share of the better boxes, the detector is ruined indeed.


def comparable_rows(
    names: Sequence[str], in_float: Sequence[Any], actual: Sequence[Any], position: int
) -> tuple[Any, Any]:
    """One output of a call, from the float model and from the quantized one. Most outputs are returned as they are."""
    want, have = in_float[position], actual[position]
    group, name = _split(names[position])
    beside = _positions_in(group, names)
    if {"logits", "pred_boxes"} <= beside.keys() and name in _BY_QUERY:
        rows = _queries_with_objects(np.asarray(in_float[beside["logits"]]))
        if rows is not None and np.shape(want) == np.shape(have) and np.shape(want)[:-1] == rows.shape:
            return want[rows], have[rows]
    if {"boxes", "labels"} <= beside.keys() and name in ("boxes", "labels", "scores"):
        found = [np.asarray(outputs[beside[word]]) for outputs in (in_float, actual) for word in ("boxes", "labels")]
        pairs = _same_objects(*found)
        if pairs is not None and (np.shape(want)[:1], np.shape(have)[:1]) == (found[1].shape, found[3].shape):
            return want[pairs[0]], have[pairs[1]]
    return want, have


def with_empty_queries_as_expected(names: Sequence[str], expected: Sequence[Any], actual: Sequence[Any]) -> list[Any]:
    """The actual outputs, but a query that finds nothing has its expected box, on which two engines need not agree."""
    settled = list(actual)
    for position, (group, name) in enumerate(map(_split, names)):
        beside = _positions_in(group, names)
        if {"logits", "pred_boxes"} <= beside.keys() and name in _BY_QUERY:
            want, have = expected[position], actual[position]
            rows = _queries_with_objects(np.asarray(expected[beside["logits"]]))
            if rows is not None and np.shape(want) == np.shape(have) and np.shape(want)[:-1] == rows.shape:
                settled[position] = np.where(rows[..., None], have, want)
    return settled


def with_ties_in_order(names: Sequence[str], expected: Sequence[Any], actual: Sequence[Any]) -> list[Any]:
    """The actual outputs, but boxes whose scores differ only by rounding are in the expected order."""
    ordered = list(actual)
    for group in (group for group, name in map(_split, names) if name == "boxes"):
        beside = _positions_in(group, names)
        if not {"scores", "labels"} <= beside.keys():
            continue
        positions = [beside[word] for word in ("boxes", "scores", "labels")]
        boxes, scores, labels = (np.asarray(expected[at]) for at in positions)
        found = [np.asarray(actual[at]) for at in positions]
        shapes = [(scores.size, 4), (scores.size,), (scores.size,)]
        if not 0 < scores.size <= _MOST_BOXES or [each.shape for each in (boxes, scores, labels, *found)] != shapes * 2:
            continue
        is_tied = np.abs(scores[:, None] - scores) <= _TIED * np.abs(scores[:, None])
        order = np.where(is_tied, _overlaps_within_labels(boxes, labels, found[0], found[2]), -1).argmax(1)
        if len(set(order)) == len(order):
            for at, rows in zip(positions, found, strict=True):
                ordered[at] = rows[order]
    return ordered


def _positions_in(group: list[str], names: Sequence[str]) -> dict[str, int]:
    return {word: at for at, (other, word) in enumerate(map(_split, names)) if other == group}


def _split(name: str) -> tuple[list[str], str]:
    """`output[0]['boxes']` and `0.boxes` both end in `boxes`. What comes before tells the images of a batch apart."""
    *group, word = re.findall(r"\w+", name) or [""]
    return group, word


def _queries_with_objects(logits: np.ndarray) -> np.ndarray | None:
    """A mask over the batch and the queries. It has at least the likeliest query."""
    if logits.ndim != 3 or logits.shape[-1] < 2 or not logits.size or not np.isfinite(logits).all():
        return None
    # Some detectors take a softmax, whose last class is "no object", and others a sigmoid. Both must show an object.
    log_softmax = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    log_sigmoid = -np.logaddexp(0, -logits)
    scores = np.exp(np.minimum(log_softmax, log_sigmoid)[..., :-1].max(-1))
    return scores >= min(_LEAST_SCORE, scores.max())


def _same_objects(
    boxes: np.ndarray, labels: np.ndarray, other_boxes: np.ndarray, other_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows in the better half of the boxes that are found again, and their rows among the other boxes."""
    for corners, classes in ((boxes, labels), (other_boxes, other_labels)):
        if classes.ndim != 1 or not 0 < classes.size <= _MOST_BOXES or corners.shape != (len(classes), 4):
            return None
    better = (len(boxes) + 1) // 2
    overlaps = _overlaps_within_labels(boxes[:better], labels[:better], other_boxes, other_labels)
    (rows,) = np.nonzero(overlaps.max(1) > _LEAST_OVERLAP)
    return (rows, overlaps.argmax(1)[rows]) if len(rows) >= _LEAST_FOUND_AGAIN * better else None


def _overlaps_within_labels(
    boxes: np.ndarray, labels: np.ndarray, other_boxes: np.ndarray, other_labels: np.ndarray
) -> np.ndarray:
    """A box that was clipped to the image's edge has no area, so all are grown a little."""
    margin = np.array([-1, -1, 1, 1]) * _MARGIN * np.abs(boxes).max()
    return np.where(labels[:, None] == other_labels, box_overlaps(boxes + margin, other_boxes + margin), 0)


def box_overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union of each box with each of the others. A box is x0, y0, x1, y1."""
    starts, ends = np.maximum(boxes[:, None, :2], others[:, :2]), np.minimum(boxes[:, None, 2:], others[:, 2:])
    shared = (ends - starts).clip(min=0).prod(-1)
    areas, other_areas = ((each[:, 2:] - each[:, :2]).prod(-1) for each in (boxes, others))
    with np.errstate(all="ignore"):
        return np.nan_to_num(shared / (areas[:, None] + other_areas - shared))
