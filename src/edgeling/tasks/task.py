"""A loaded file that does the whole job."""

from __future__ import annotations

import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..errors import InputError, ProgramError
from ..format import task as tables
from .requests import DEFAULT_THRESHOLD, request_for
from .steps import Steps, starts_afresh


class Task:
    """Calls from several threads take turns. Each starts from the model's initial state."""

    def __init__(self, model: runtime.Model, parts: tables.Parts, memory_limit: int | None = None) -> None:
        self._steps = Steps(parts, memory_limit)
        self.model = model
        self.kind: str = parts.kind.name
        """image-classification, detection, segmentation, text-classification, token-classification, embedding,
        ctc-speech or speech."""
        self.labels: tuple[str, ...] = parts.labels

    def __call__(
        self,
        given: Any,
        /,
        *,
        threshold: float | None = None,
        pair: str | None = None,
        truncate: bool = False,
        rate: int | None = None,
        language: str | None = None,
        translate: bool = False,
    ) -> Any:
        """The answer for one input.

        An image is a path, a Pillow image, a uint8 array as [height, width, channels], or a `Frame`. A detector gives
        the objects whose score is above `threshold`, which is 0.5 by default.

        A text is a string. A classifier may compare it with a `pair`. One that is too long is refused, or cut if
        `truncate` is set.

        A sound is a path, or an array as [frames] or [frames, channels] with its `rate`. Whisper detects the
        `language` unless it is given, as "de" or "German", and writes English if `translate` is set.
        """
        kind = self._steps.kind
        refuse_options(kind, threshold=threshold, pair=pair, truncate=truncate or None, rate=rate)
        refuse_options(kind, language=language, translate=translate or None)
        if not isinstance(threshold, numbers.Real | None):
            raise InputError(f"the threshold is {threshold!r}. Give a score, such as {DEFAULT_THRESHOLD}.")
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        request = request_for(
            kind,
            given,
            threshold=threshold,
            pair=pair,
            truncate=truncate,
            rate=rate,
            language=language,
            translate=translate,
        )
        return self._steps.reply(request, self._run).answer

    def _run(self, method: str, inputs: list[np.ndarray]) -> Sequence[Any]:
        if starts_afresh(method):
            self.model.reset()
        return self.model.method(method).run_flat(inputs)

    def close(self) -> None:
        """Free the model now. Answers stay valid."""
        self._steps.close()
        self.model.close()

    def __enter__(self) -> Task:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<edgeling.tasks.Task: {self.kind}>"


def refuse_options(kind: tables.Kind, spelling: str = "{}", **options: Any) -> None:
    """One that would do nothing for this task is an error."""
    applies = {
        "threshold": kind is tables.DETECTION,
        "draw": kind in (tables.DETECTION, tables.SEGMENTATION),
        "pair": kind is tables.TEXT_CLASSIFICATION,
        "truncate": kind.takes == "text",
        "rate": kind.takes == "sound",
        "subtitles": kind.takes == "sound",
        "language": kind is tables.SPEECH,
        "translate": kind is tables.SPEECH,
    }
    deed = f"{kind.deed} by CTC" if kind is tables.CTC_SPEECH else kind.deed
    for name, value in options.items():
        if value is not None and not applies[name]:
            raise InputError(f"the file {deed}, so {spelling.format(name)} does not apply. Leave it out.")


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview, **options: Any) -> Task:
    """Load a .pte file's task. The options are those of `edgeling.load`, such as `threads`."""
    model = runtime.load(source, **options)
    try:
        if (parts := tables.read_parts(source)) is None:
            raise ProgramError(
                "the file has no task, so it takes only tensors. Load it with edgeling.load, or export it again with "
                "a task."
            )
        return Task(model, parts, options.get("memory_limit"))
    except BaseException:
        model.close()
        raise
