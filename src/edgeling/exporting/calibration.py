"""Where a job's calibration samples come from. The first of them also serve as cases for its check and its bundle."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor
from torch.export import ExportedProgram

from ..frontend import Example, capture
from ..models.arrays import is_array_file
from ..models.calibration import FIRST_CALLS, calibration_files, files_for, first_calls, read_requests, read_samples
from ..models.sources import Source
from ..quantize.samples import flat_samples
from ..tasks.requests import Request
from ..tasks.steps import Steps

_KEPT_CALLS = 4


class Calibration(Protocol):
    def samples(self, source: Source) -> Any:
        """As `edgeling.export` takes them."""

    def first_calls(self, source: Source) -> list[list[Any]]:
        """A few, each as the flat inputs of one call. They are asked for after `samples` has been read."""


class FolderCalibration:
    """Images, texts, sounds, or one array file for each sample.

    `watch` wraps the files as they are read, as a progress bar does.
    """

    def __init__(self, folder: Path, watch: Callable[[list[Path]], Iterable[Path]] = iter) -> None:
        self._folder, self._files = folder, calibration_files(folder)
        self._watch = watch
        self._first_requests: list[Request] = []

    def samples(self, source: Source) -> Iterator[Any]:
        self._files = files_for(source.task.kind.takes if source.task else "image", self._files, self._folder)
        if source.task and not is_array_file(self._files[0]):
            return self._keeping_first(read_requests(self._watch(self._files), source.task.kind))
        return map(source.positional, read_samples(self._watch(self._files), source.reader))

    def _keeping_first(self, requests: Iterable[Request]) -> Iterator[Request]:
        for request in requests:
            if len(self._first_requests) < FIRST_CALLS:
                self._first_requests.append(request)
            yield request

    def first_calls(self, source: Source) -> list[list[Any]]:
        if source.compiled_task and self._first_requests:
            steps = Steps(source.compiled_task)
            return [steps.inputs(request)[0] for request in self._first_requests]
        return first_calls(self._files, source.reader)


class GivenCalibration:
    """A caller's own samples. They may be a stream that can be read only once, so the first are kept as they pass."""

    def __init__(self, samples: Any) -> None:
        self._samples = samples
        self._kept: list[list[Any]] = []

    def samples(self, source: Source) -> Any:
        is_stream = isinstance(self._samples, Iterable) and not isinstance(
            self._samples, str | Mapping | Tensor | np.ndarray
        )
        return self._keeping_first(source) if is_stream else self._samples

    def _keeping_first(self, source: Source) -> Iterator[Any]:
        # A sample may be a batch of calls, or lack its batch. Only the captured program's sizes tell which.
        exported = source.model
        if not isinstance(exported, ExportedProgram):
            exported = capture(source.module(), Example(source.args, source.kwargs, source.dynamic_shapes))
        module = exported.module()
        for sample in self._samples:
            yield sample
            if len(self._kept) < _KEPT_CALLS:
                self._kept += map(list, flat_samples(module, [sample]))

    def first_calls(self, source: Source) -> list[list[Any]]:
        return self._kept[:_KEPT_CALLS]
