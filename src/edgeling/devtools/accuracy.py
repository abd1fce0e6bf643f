"""Top-1 and top-5 of a classifier on labelled images."""

import itertools
import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..devices import Call, Session
from ..devices.outline import MethodOutline
from ..errors import InputError
from ..models.arrays import InputReader
from .measures import Trial

log = logging.getLogger(__name__)


@dataclass
class Score:
    images: int = 0
    top1_correct: int = 0
    top5_correct: int = 0
    unreadable: list[Path] = field(default_factory=list)

    def count(self, label: int, best: Sequence[int]) -> None:
        self.images += 1
        self.top1_correct += label in best[:1]
        self.top5_correct += label in best


def class_count(method: MethodOutline) -> int | None:
    """The number of classes, if the first output holds one score for each."""
    if not method.outputs:
        return None
    port = method.outputs[0]
    is_a_row = len(port.shape) >= 2 and all(size == 1 for size in port.shape[2:])
    return port.shape[1] if is_a_row and "float" in str(port.dtype) else None


def top_classes(scores: np.ndarray, count: int) -> np.ndarray:
    """Best first. A tie goes to the lower class, as in argmax, and a NaN is never among them."""
    scores = scores.ravel()
    best = np.argsort(-scores, kind="stable")[:count]
    return best[~np.isnan(scores[best])]


def score(session: Session, reader: InputReader, images: Iterable[tuple[Path, int]], limit: int | None) -> Score:
    """Holds only the images that the device has yet to answer. `limit` counts the images that can be read."""
    result = Score()
    preprocess = reader.preprocessing
    waiting: deque[list[int]] = deque()  # The labels of each batch that has been sent.

    def readable() -> Iterator[tuple[np.ndarray, int]]:
        for path, label in images:
            try:
                yield preprocess(path), label
            except InputError as error:
                log.warning(str(error))
                result.unreadable.append(path)

    def calls() -> Iterator[Call]:
        stream = itertools.islice(readable(), limit)
        while batch := list(itertools.islice(stream, reader.batch)):
            pixels = [image for image, _ in batch]
            waiting.append([label for _, label in batch])
            padding = [pixels[-1]] * (reader.batch - len(batch))  # The last batch may be short.
            yield Call([reader.stack(pixels + padding)], reset=True)

    for scores, *_ in session.run(calls()):
        for row, label in zip(scores, waiting.popleft(), strict=False):
            result.count(label, top_classes(row, 5).tolist())
    return result


def score_task(trial: Trial, images: Sequence[tuple[Path, int]]) -> Score:
    """The same, by a file's task."""
    result = Score(unreadable=trial.unreadable)
    for classes, _, label in trial.answers(images):
        best = [each.index for each in classes[:5] if not math.isnan(each.score)]
        result.count(label, best)
    return result
