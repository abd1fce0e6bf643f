"""`edgeling eval`"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ..devices import Session, Setup, find_device
from ..devtools.accuracy import Score, class_count, score, score_task
from ..devtools.measures import Measured, Trial, measure
from ..devtools.rig import reporting_to
from ..errors import InputError
from ..format.task import IMAGE_CLASSIFICATION, read_parts
from ..models.arrays import InputReader
from ..models.classifier import Classifier
from ..models.image_folder import ImageFolder
from .console import progress, reporting
from .options import AdbHost, DeviceName, File, Json, MemoryLimit, Threads


def command(
    file: File,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="Labelled data for the task. For an image classifier, a subfolder per class."
        ),
    ],
    classes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A list in which line N names class N. [default: the file's own labels]"),
    ] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A detector's boxes in COCO's format, or a folder of masks.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Score only the first N samples.")] = None,
    report_to: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Send the result or the error to a test rig's listener.")
    ] = None,
    threads: Threads = None,
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Measure a file on labelled data: accuracy, mAP, mean IoU, F1 or word error rate."""
    with (
        reporting(as_json) as result,
        reporting_to(report_to) as report,
        find_device(device, adb_host).open(file, Setup(threads, memory_limit)) as session,
    ):
        task = read_parts(file)
        trial = Trial(session, task, folder, annotations, limit, _with_progress) if task else None
        if trial and trial.task.kind is not IMAGE_CLASSIFICATION:
            if classes:
                raise InputError(f"the file {trial.task.kind.deed}, so --classes does not apply. Leave it out.")
            measured, unreadable = measure(trial), trial.unreadable
            report.update(measured.figures)
        elif annotations:
            raise InputError(
                f"{file} has no task that --annotations is for. Export it again as a detector or a segmenter."
            )
        else:
            found = _score_classifier(session, trial, file, folder, classes, limit)
            top1, top5 = (100 * correct / found.images for correct in (found.top1_correct, found.top5_correct))
            line = f"top-1 {top1:.2f}%  top-5 {top5:.2f}%  on {found.images} images"
            measured, unreadable = Measured({"top1": top1, "top5": top5, **vars(found)}, line), found.unreadable
            report.update(top_1=top1, top_5=top5, images=found.images)
        result.data = {**measured.figures, "unreadable": unreadable, "unreadable_count": len(unreadable)}
        result.lines = [measured.line]
        if unreadable:
            result.lines += [f"{len(unreadable)} unreadable, and not scored:", *(f"  {path}" for path in unreadable)]


def _with_progress(samples: Iterable[Any], total: int) -> Iterator[Any]:
    return progress(samples, total, "Scoring")


def _score_classifier(
    session: Session, trial: Trial | None, file: Path, folder: Path, classes: Path | None, limit: int | None
) -> Score:
    method = session.outline.method()
    classifier = Classifier.from_metadata(session.outline.metadata)
    reader = InputReader(method.inputs, classifier)
    if trial and trial.task.labels and not classifier.labels:
        classifier = replace(classifier, labels=trial.task.labels)
    if not (count := (trial and len(trial.task.labels)) or class_count(method)):
        raise InputError(f"{file} is not a classifier: its first output must hold scores as [batch, classes].")
    images = ImageFolder.open(folder, count, classes, [] if classes else classifier.class_lines(count))
    # A task repeats one image to fill a fixed batch. With the metadata's preprocessing, a batch holds several.
    if trial and not (classifier.preprocessing and reader.batch > 1):
        return score_task(trial, list(images))
    total = min(len(images), limit or len(images))
    found = score(session, reader, _with_progress(images, total), total)
    if not found.images:
        raise InputError(f"none of the {len(found.unreadable)} images in {folder} can be read.")
    return found
