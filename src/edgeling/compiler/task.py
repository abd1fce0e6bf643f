"""Compiles a task's declaration into the named data that carry it out."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch.export import ExportedProgram

from ..errors import ExportError
from ..format import task as tables
from ..format.metadata import ImageSteps, MetadataError, fit_labels, read_labels
from ..format.tables import encode
from ..frontend import import_methods
from ..ir import Graph, Size, TensorType, Value
from ..ir.sizes import linear_form, upper_bound
from ..tasks.declarations import Declaration, Detector, ImageClassifier, TextTask, Transcriber, photo_of
from ..tasks.layout import Layout, choice, input_record
from ..tasks.requests import Frame, Request, is_pillow_image, request_for
from ..tasks.steps import Steps
from .finishing import compile_results
from .program import Finishing


class TaskCompiler:
    def __init__(self, task: Declaration, programs: Mapping[str, ExportedProgram]) -> None:
        if not isinstance(task, Declaration):
            raise ExportError(f"task is {task!r:.60}. Give a declaration, such as edgeling.tasks.Detector(...).")
        if "forward" not in programs:
            raise ExportError(f"a task runs the method forward, but there is only {', '.join(programs)}. Add that.")
        self._task, self._forward = task, programs["forward"]

    @cached_property
    def _tokenizer(self) -> bytes:
        if not isinstance(self._task, TextTask):
            return b""
        from ..tokenizing import compile_tokenizer

        given = self._task.tokenizer
        return given if isinstance(given, bytes) else compile_tokenizer(given)

    @cached_property
    def _input_steps(self) -> Steps:
        """For calibration, which comes before there is a program."""
        (method,) = import_methods({"forward": self._forward})
        return Steps(tables.Parts(encode(input_record(self._task, _layouts(method.graph))), self._tokenizer))

    def calibration(self, samples: Any) -> Any:
        """The same, with each photo, text or sound turned into the model's inputs."""
        is_stream = (
            isinstance(samples, Iterable) and not isinstance(samples, str | Mapping) and not hasattr(samples, "shape")
        )
        return self._prepared(samples) if is_stream else samples

    def _prepared(self, samples: Iterable[Any]) -> Iterator[Any]:
        for sample in samples:
            if isinstance(sample, str | os.PathLike | Frame) or is_pillow_image(sample):
                sample = request_for(self._task.kind, sample, truncate=True)
            if isinstance(sample, Request):
                yield from map(tuple, self._input_steps.inputs(sample))
            else:
                yield sample

    def compile(self, graph: Graph) -> tuple[tables.Parts, Finishing | None]:
        """The graph is that of `forward`."""
        task = self._task
        record = input_record(task, _layouts(graph))
        own_rank = 3 if task.kind.takes == "image" else 1
        results = compile_results(task, graph, self._forward.call_spec.out_spec.unflatten, own_rank)
        record = replace(
            record,
            results=results.sources,
            activation=choice("activation", getattr(task, "activation", "softmax"), tables.ACTIVATIONS),
            **tables.label_fields(_labels(task, results.class_count)),
            **(_box_fields(task) if isinstance(task, Detector) else {}),
        )
        finish = results.finishing.program.buffer if results.finishing else b""
        return tables.Parts(bytes(encode(record)), self._tokenizer, finish), results.finishing


def implied_task(metadata: Mapping[str, Any], graph: Graph | None) -> ImageClassifier | None:
    """A model without state that takes the metadata's preprocessing, and gives a row of scores, is a classifier."""
    if not metadata.get("preprocessing") or graph is None or len(graph.inputs) != 1 or not graph.outputs:
        return None
    steps, image, scores = ImageSteps.from_json(metadata["preprocessing"]), graph.inputs[0], graph.outputs[0]
    if not (_is_tensor(image) and _is_tensor(scores) and "float" in scores.dtype.name and "float" in image.dtype.name):
        return None
    has_state = any(value.initial is not None for node in graph.walk() for value in node.inputs)
    is_a_row = len(scores.shape) >= 2 and isinstance(scores.shape[1], int) and set(scores.shape[2:]) <= {1}
    if has_state or not is_a_row or image.shape[1:] != steps.shape or scores.shape[0] != image.shape[0]:
        return None
    labels, _ = fit_labels(read_labels(metadata.get("labels")), scores.shape[1])
    return ImageClassifier(replace(photo_of(steps), channels_last=False), labels)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Value) and isinstance(value.type, TensorType)


def _extent(size: Size) -> tables.Extent:
    if not (form := linear_form(size)):
        return tables.Extent.only(upper_bound(size))
    symbol, scale, offset = form
    return tables.Extent(scale * int(symbol.min) + offset, upper_bound(size), scale)


def _layouts(graph: Graph) -> list[Layout]:
    layouts = []
    for value in graph.inputs:
        if not _is_tensor(value):
            raise ExportError(
                f"a task gives a model only tensors, and '{value.name}' is none. Fix it inside the model."
            )
        varying = [size for size in value.shape[-3:] if not isinstance(size, int)]
        is_square = len(set(varying)) < len(varying)
        layouts.append(Layout(value.name, value.dtype.name, tuple(map(_extent, value.shape)), is_square))
    return layouts


def _labels(task: Declaration, count: int | None) -> tuple[str, ...]:
    name = "symbols" if isinstance(task, Transcriber) else "labels"
    given = getattr(task, name, ())
    if isinstance(given, str) and name == "labels":
        raise ExportError(f"the task's labels are the text {given!r:.60}. Give a list with a name for each class.")
    try:
        labels = read_labels(given)
    except MetadataError as error:
        raise ExportError(f"the task's {name} are not valid: {error}.") from None
    if isinstance(task, Transcriber) and not task.blank < (count or 0):
        raise ExportError(f"the task's blank is {task.blank}, but the model has {count} symbols. Correct it.")
    if isinstance(task, Transcriber) and task.blank == len(labels) == (count or 0) - 1:
        return labels  # A blank that comes last needs no text.
    if count is None:
        return labels
    fitted, doubt = fit_labels(labels, count)
    if not fitted and (labels or isinstance(task, Transcriber)):
        raise ExportError(f"the task has {len(labels)} {name}, but the model has {count}. Give one for each, in order.")
    if doubt:
        warnings.warn(f"the task's {name} {doubt}.", stacklevel=2)
    return fitted


def _box_fields(task: Detector) -> dict[str, Any]:
    if task.suppress is not None and not (isinstance(task.suppress, float) and 0 < task.suppress < 1):
        raise ExportError(f"the task's suppress is {task.suppress!r}. Give an overlap between 0 and 1, such as 0.5.")
    return {"relative_boxes": bool(task.relative), "most_overlap": task.suppress or 0.0}
