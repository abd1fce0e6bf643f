"""The measures of the tasks on text. A text that is too long for the model is cut, as is usual."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...models.class_list import ClassIndex
from ...models.images import find_files, is_hidden
from ...tasks.answers import Entity
from ...tasks.files import TEXT_SUFFIXES, read_text
from .rows import Row, read_rows
from .trial import Measured, Trial

_FIRST = ("text", "sentence", "sentence1", "text1", "premise", "review")
_SECOND = ("text_pair", "sentence2", "text2", "hypothesis")


def accuracy(trial: Trial) -> Measured:
    from sklearn.metrics import accuracy_score, f1_score

    index = ClassIndex(trial.task.labels)
    samples = [(given, _class_of(label, index, place)) for given, label, place in _labelled_texts(trial.data)]
    truths, found = [], []
    for classes, _, truth in trial.answers(samples, truncate=True):
        if truth >= max(len(classes), 2):
            raise InputError(
                f"{trial.data} has the label {truth}, but the model's classes are 0 to {len(classes) - 1}."
            )
        truths.append(truth)
        found.append(classes[0].index if len(classes) > 1 else int(classes[0].probability > 0.5))
    right, f1 = 100 * accuracy_score(truths, found), 100 * f1_score(truths, found, average="macro")
    line = f"accuracy {right:.2f}%  macro F1 {f1:.2f}%  on {len(found)} texts"
    return Measured({"accuracy": right, "macro_f1": f1, "texts": len(found)}, line)


def _labelled_texts(data: Path) -> list[tuple[Any, str, str]]:
    """Each input, its label, and where that stands. They are a table's rows, or files in a folder for each class."""
    if not data.is_dir():
        rows = read_rows(data, {"text": _FIRST, "pair": _SECOND, "label": ("label", "class", "sentiment")}, ["pair"])
        return [((row.cells["text"], row.cells.get("pair")), row.cells["label"], row.place) for row in rows]
    folders = sorted(path for path in data.iterdir() if path.is_dir() and not is_hidden(path.name))
    texts = [(path, folder.name, str(folder)) for folder in folders for path in find_files(folder, TEXT_SUFFIXES)]
    if not texts:
        raise InputError(f"{data} has no subfolder with .txt files. Give one for each class, or a table.")
    return list(texts)


def _class_of(label: str, index: ClassIndex, place: str) -> int:
    if len(found := index.find(label)) == 1:
        return found[0]
    if not found and re.fullmatch(r"[0-9]{1,9}(\.0+)?", label):
        return int(float(label))
    raise InputError(
        f"{place}: {label!r:.60} names {len(found)} of the model's classes. Give a class's name or number."
    )


def similarity_correlation(trial: Trial) -> Measured:
    """Between the cosines of pairs and people's scores for them, as on the STS benchmark."""
    from scipy import stats

    columns = {"first": _FIRST, "second": _SECOND, "score": ("score", "similarity", "similarity_score", "label")}
    rows = read_rows(trial.data, columns)[: trial.limit]
    scores = list(map(_score, rows))
    if len(set(scores)) < 2:
        raise InputError(f"the pairs in {trial.data} all have one score. Give some that are alike, and some not.")
    texts = [(row.cells[column], None) for row in rows for column in ("first", "second")]
    vectors = np.array(
        [vector for vector, _, _ in replace(trial, limit=None).answers(texts, truncate=True)], np.float64
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (vectors[::2] * vectors[1::2]).sum(1)
    spearman, pearson = (100 * float(each(cosines, scores).statistic) for each in (stats.spearmanr, stats.pearsonr))
    line = f"Spearman {spearman:.2f}%  Pearson {pearson:.2f}%  on {len(rows)} pairs"
    return Measured({"spearman": spearman, "pearson": pearson, "pairs": len(rows)}, line)


def _score(row: Row) -> float:
    try:
        if math.isfinite(score := float(row.cells["score"])):
            return score
    except ValueError:
        pass
    raise InputError(f"{row.place}: the score is {row.cells['score']!r:.60}. Give a number, as 3.5.")


def entity_f1(trial: Trial) -> Measured:
    """An entity is right if it has the same words and the same class, as in CoNLL's scoring."""
    from nervaluate import Evaluator

    samples = [(" ".join(words), (words, tags)) for words, tags in _read_sentences(trial.data)]
    truths, found = [], []
    for entities, _, (words, tags) in trial.answers(samples, truncate=True):
        truths.append(_spans(tags))
        found.append(_spans(_tags_of_words(words, entities)))
    names = sorted({span["label"] for spans in (*truths, *found) for span in spans})
    known = {_bare(label) for label in trial.task.labels}
    if not any(span["label"] in known for spans in truths for span in spans):
        shown = ", ".join(sorted(known - {"O"})[:8])
        raise InputError(f"the last column of {trial.data} has none of the model's classes: {shown}. Rename its tags.")
    scores = Evaluator(truths, found, tags=names, loader="dict").evaluate()["overall"]["strict"]
    figures = {name: 100 * getattr(scores, name) for name in ("f1", "precision", "recall")}
    line = "F1 {f1:.2f}%  precision {precision:.2f}%  recall {recall:.2f}%".format(**figures)
    return Measured({**figures, "texts": len(found)}, f"{line}  on {len(found)} sentences")


def _read_sentences(path: Path) -> list[tuple[list[str], list[str]]]:
    """CoNLL's format: a word on each line, with its tag last, and a blank line after each sentence."""
    lines = [(number, line.split()) for number, line in enumerate(read_text(path).split("\n"), 1)]
    sentences = []
    for has_words, group in itertools.groupby(lines, lambda line: bool(line[1]) and line[1][0] != "-DOCSTART-"):
        rows = list(group) if has_words else []
        if short := [number for number, cells in rows if len(cells) < 2]:
            raise InputError(f"{path}, line {short[0]} has no tag. Write a word and then its tag, as 'Paris B-LOC'.")
        if rows:
            sentences.append(([cells[0] for _, cells in rows], [cells[-1] for _, cells in rows]))
    if not sentences:
        raise InputError(f"{path} has no sentences. Write a word and its tag on each line, as 'Paris B-LOC'.")
    return sentences


def _bare(tag: str) -> str:
    return tag[2:] if tag.startswith(("B-", "I-")) else tag


def _tags_of_words(words: Sequence[str], entities: Sequence[Entity]) -> list[str]:
    """A word has the class of its first token. A later token that begins that class again does not end the entity."""
    tags, start = [], 0
    for word in words:
        entity = next((each for each in entities if each.start <= start < each.end), None)
        tags.append("O" if entity is None else f"{'B' if entity.start >= start - 1 else 'I'}-{entity.label}")
        start += len(word) + 1
    return tags


def _spans(tags: Sequence[str]) -> list[dict[str, Any]]:
    spans: list[dict[str, Any]] = []
    for place, tag in enumerate(tags):
        goes_on = (
            spans and not tag.startswith("B-") and (spans[-1]["label"], spans[-1]["end"]) == (_bare(tag), place - 1)
        )
        if goes_on:
            spans[-1]["end"] = place
        elif tag != "O":
            spans.append({"label": _bare(tag), "start": place, "end": place})
    return spans
