"""`edgeling run`, for a file's task."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..devices import Session
from ..devices.replies import replies
from ..devtools import drawing, subtitles
from ..errors import InputError
from ..format import task as tables
from ..format.destination import check_output
from ..tasks.requests import DEFAULT_THRESHOLD, Request, refusal_of_kind, request_for
from ..tasks.task import refuse_options
from .console import progress
from .run_outputs import SHOWN_CLASSES, Shown, class_lines, first_of_batch, output_line, summary

_TITLE_LENGTH = 100
_HOW_TO_GIVE = {"image": "Name a photo.", "text": "Give it --text TEXT, or a .txt file.", "sound": "Name a WAV file."}


@dataclass(frozen=True)
class Asking:
    """The command's options for a task. Each is named as its flag, and is None or empty where it is not given."""

    text: list[str]
    pair: str | None
    truncate: bool | None
    threshold: float | None
    draw: Path | None
    language: str | None
    translate: bool | None
    subtitles: Path | None

    def first_flag(self) -> str | None:
        return next((f"--{name}" for name, given in vars(self).items() if given not in (None, [])), None)


def run_task(
    session: Session, file: Path, task: tables.Parts, paths: Sequence[Path], asking: Asking, names: list[str]
) -> Iterator[Shown]:
    """`names` are those of the model's outputs."""
    kind = task.kind
    if asking.text and kind.takes != "text":
        raise refusal_of_kind(kind, "a text")
    refuse_options(kind, "--{}", **{name: given for name, given in vars(asking).items() if name != "text"})
    inputs: list[Path | str] = [*paths, *asking.text]
    if not inputs:
        raise InputError(f"the file {kind.deed}, but was given nothing. {_HOW_TO_GIVE[kind.takes]}")
    pictures = _output_paths(asking.draw, drawing.format_of, file, paths)
    subtitle_files = _output_paths(asking.subtitles, subtitles.require_format, file, paths)

    found = replies(session, task, (_request(kind, given, asking) for given in inputs))
    if len(inputs) > 1:
        found = progress(found, len(inputs), "Running")
    batch = math.prod(task.record.inputs[0].leading[:1]) if task.record.inputs else 1
    names = [] if kind is tables.SPEECH else names  # Its task does not call `forward`.
    for index, (given, reply) in enumerate(zip(inputs, found, strict=True)):
        arrays = {name: first_of_batch(each, batch) for name, each in zip(names, reply.outputs, strict=True)}
        entry = {"inputs": [given], "outputs": [summary(*pair) for pair in arrays.items()], "classes": []}
        shown = _shown(kind, reply.answer, asking)
        lines = [_title(given), *shown.lines]
        if pictures:
            drawing.draw(paths[index], reply.answer, pictures[index])
            entry["picture"] = pictures[index]
            lines.append(f"Wrote {pictures[index]}")
        if subtitle_files:
            said = reply.answer.segments
            subtitles.write_subtitles(
                said if kind is tables.SPEECH else subtitles.joined_words(said), subtitle_files[index]
            )
            entry["subtitles"] = subtitle_files[index]
            lines.append(f"Wrote {subtitle_files[index]}")
        yield Shown(entry | shown.entry, lines, arrays | shown.arrays)


def _output_paths(
    asked: Path | None, require_format: Callable[[Path], object], file: Path, inputs: Sequence[Path]
) -> list[Path]:
    """One for each input, numbered if there are several."""
    if asked is None:
        return []
    require_format(asked)
    paths = [asked] if len(inputs) == 1 else [asked.with_suffix(f".{n}{asked.suffix}") for n in range(len(inputs))]
    for path in paths:
        check_output(path, file, *inputs)
    return paths


def _request(kind: tables.Kind, given: Path | str, asking: Asking) -> Request:
    threshold = DEFAULT_THRESHOLD if asking.threshold is None else asking.threshold
    request = request_for(
        kind,
        given,
        threshold=threshold,
        pair=asking.pair,
        truncate=bool(asking.truncate),
        language=asking.language,
        translate=bool(asking.translate),
    )
    return replace(request, label=_title(given))


def _title(given: Path | str) -> str:
    if isinstance(given, Path):
        return str(given)
    return repr(given if len(given) <= _TITLE_LENGTH else given[: _TITLE_LENGTH - 3] + "...")


def _name(item: Any) -> str:
    return f"{item.label or 'class'} ({item.index})"


def _shown(kind: tables.Kind, answer: Any, asking: Asking) -> Shown:
    if kind is tables.DETECTION:
        lines = [
            "  {:6.1%}  {}  at {:z.0f}, {:z.0f} to {:z.0f}, {:z.0f}".format(x.score, _name(x), *x.box) for x in answer
        ]
        threshold = DEFAULT_THRESHOLD if asking.threshold is None else asking.threshold
        return Shown({"detections": answer}, lines or [f"  no object scores above {threshold:g}"], {})
    if kind is tables.SEGMENTATION:
        lines = [f"  {segment.share:6.1%}  {_name(segment)}" for segment in answer.segments]
        return Shown({"segments": answer.segments}, lines, {"mask": answer.mask[None]})
    if kind is tables.TOKEN_CLASSIFICATION:
        lines = [f"  {x.score:6.1%}  {x.label or _name(x)}: {x.text!r}  at {x.start} to {x.end}" for x in answer]
        return Shown({"entities": answer}, lines or ["  no entities"], {})
    if kind is tables.EMBEDDING:
        return Shown(
            {"embedding": answer.tolist()}, [output_line(summary("embedding", answer))], {"embedding": answer[None]}
        )
    if kind is tables.CTC_SPEECH:
        return Shown(vars(answer), [f"  {answer.text or '(no words)'}"], {})
    if kind is tables.SPEECH:
        lines = [f"  {subtitles.clock(x.start)} to {subtitles.clock(x.end)}  {x.text}" for x in answer.segments]
        return Shown(vars(answer), [f"  language: {answer.language}", *(lines or ["  (no words)"])], {})
    best = [
        {"class": each.index, "label": each.label or None, "score": each.score, "probability": each.probability}
        for each in answer[:SHOWN_CLASSES]
        if not math.isnan(each.score)
    ]
    return Shown({"classes": [best]}, class_lines([best]), {})
