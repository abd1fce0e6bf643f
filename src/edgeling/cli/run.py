"""`edgeling run`"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..devices import Call, Session, Setup, find_device
from ..devices.outline import MethodOutline
from ..devtools.accuracy import class_count
from ..devtools.summary import summarize
from ..errors import InputError
from ..format.destination import check_output
from ..format.language import read_language
from ..format.task import SPEECH, read_parts
from ..models.arrays import is_array_file, reader_for
from ..models.classifier import NO_TASK_CURE, Classifier, describe_ports
from .console import progress, reporting
from .options import AdbHost, DeviceName, File, Json, MemoryLimit, MethodName, Threads, flag, value
from .run_outputs import Shown, best_classes, class_lines, first_of_batch, output_line, save, summary
from .run_task import Asking, run_task


def command(
    file: File,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="INPUT...",
            help="Images, sounds, .txt, .npy or .npz files, one per call. A model with several inputs takes one .npy "
            "for each.",
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Save the outputs as an .npz file.")] = None,
    text: Annotated[list[str] | None, typer.Option("--text", metavar="TEXT", help="A text. May be repeated.")] = None,
    pair: Annotated[str | None, value("TEXT", "A second text, for a classifier that compares two.")] = None,
    truncate: Annotated[bool, flag("--truncate", "Cut a text that is too long for the model.")] = False,
    threshold: Annotated[float | None, value("SCORE", "Show the objects above this score. [default: 0.5]")] = None,
    draw: Annotated[Path | None, value("FILE", "Save the photo with its boxes or segments.")] = None,
    language: Annotated[str | None, value("CODE", "For Whisper, what is spoken, as de. [default: detect it]")] = None,
    translate: Annotated[bool, flag("--translate", "For Whisper, write an English translation.")] = False,
    subtitles: Annotated[Path | None, value("FILE", "Save a sound's transcript as .srt or .vtt.")] = None,
    method: MethodName = None,
    threads: Threads = None,
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Run a file on photos, texts, sounds or arrays, and print its answers."""
    with (
        reporting(as_json) as result,
        find_device(device, adb_host).open(file, Setup(threads, memory_limit)) as session,
    ):
        paths = inputs or []
        if output:
            check_output(output, file, *paths)
        chosen = session.outline.method(method)
        names = [each.name for each in summarize(file).method(chosen.name).outputs]
        asking = Asking(text or [], pair, truncate or None, threshold, draw, language, translate or None, subtitles)
        task = read_parts(file) if chosen.name == "forward" else None
        if not (paths and all(map(is_array_file, paths))) and read_language(file):
            raise InputError(
                f"{file} is a language model. Use `edgeling generate` or `edgeling chat` on it, or give its method "
                "arrays."
            )
        if task and not any(map(is_array_file, paths)):
            if output and task.kind is SPEECH:
                raise InputError("-o saves arrays, and a transcript has none. Use --json or --subtitles FILE.")
            calls = run_task(session, file, task, paths, asking, names)
        elif asked := asking.first_flag():
            cause = "arrays go straight to the model" if task else f"the method {chosen.name} has no task"
            cure = (
                "Leave out one or the other." if task else f"It takes {describe_ports(chosen.inputs)}. {NO_TASK_CURE}"
            )
            raise InputError(f"{asked} is for a task, but {cause}. {cure}")
        else:
            calls = _run_method(session, file, chosen, paths, names)

        result.data = {"results": []}
        saved = []
        for shown in calls:
            result.data["results"].append(shown.entry)
            result.lines += shown.lines
            if output:
                saved.append(shown.arrays)
        if output:
            save(output, saved)


def _run_method(
    session: Session, file: Path, method: MethodOutline, inputs: Sequence[Path], names: list[str]
) -> Iterator[Shown]:
    reader = reader_for(file, method, session.outline.metadata)
    count = class_count(method)
    labels = Classifier.from_metadata(session.outline.metadata).labels_for(count) if count else ()
    calls = reader.calls(inputs)
    answers = session.run(Call(reader.read(paths), method.name, label=_title(paths)) for paths in calls)
    if len(calls) > 1:
        answers = progress(answers, len(calls), "Running")
    for paths, answer in zip(calls, answers, strict=True):
        values: dict[str, Any] = dict(zip(names, answer, strict=True))
        is_image = bool(paths) and not is_array_file(paths[0])
        if is_image and reader.batch > 1:  # The image was repeated to fill the batch.
            values = {name: first_of_batch(each, reader.batch) for name, each in values.items()}
        is_classifier = count and (labels or is_image)
        classes = [best_classes(scores, labels) for scores in values[names[0]]] if is_classifier else []
        outputs = [summary(name, each) for name, each in values.items()]
        lines = [_title(paths), *(class_lines(classes) or map(output_line, outputs))]
        yield Shown({"inputs": list(paths), "outputs": outputs, "classes": classes}, lines, values)


def _title(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths))
