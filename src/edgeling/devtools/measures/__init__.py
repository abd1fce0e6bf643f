"""Each task's usual measure, on labelled data as the field keeps it. The field's own libraries compute them."""

from collections.abc import Callable

from ...errors import InputError
from ...format import task as tables
from . import boxes, masks, speech, texts
from .trial import Measured, Trial

__all__ = ["Measured", "Trial", "measure"]

_MEASURES: dict[tables.Kind, Callable[[Trial], Measured]] = {
    tables.DETECTION: boxes.mean_average_precision,
    tables.SEGMENTATION: masks.mean_iou,
    tables.TEXT_CLASSIFICATION: texts.accuracy,
    tables.TOKEN_CLASSIFICATION: texts.entity_f1,
    tables.EMBEDDING: texts.similarity_correlation,
    tables.CTC_SPEECH: speech.word_error_rate,
    tables.SPEECH: speech.word_error_rate,
}
_PACKAGES = {"jiwer", "nervaluate", "pycocotools", "scipy", "sklearn"}


def measure(trial: Trial) -> Measured:
    """For every task but that of image classifiers, whose files need none: see `accuracy`."""
    if trial.annotations and trial.task.kind not in (tables.DETECTION, tables.SEGMENTATION):
        raise InputError(f"the file {trial.task.kind.deed}, so --annotations does not apply. Leave it out.")
    try:
        return _MEASURES[trial.task.kind](trial)
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in _PACKAGES:
            raise
        raise InputError(f'this measure needs {package}. In the checkout, run: pip install ".[eval]"') from None
