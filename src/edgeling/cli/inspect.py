"""`edgeling inspect`"""

from pathlib import Path

from ..devtools.summary import MethodSummary, Summary, Value, summarize
from ..errors import ProgramError
from ..format.language import read_language
from ..format.task import read_parts
from ..models.classifier import Classifier
from ..runtime import load
from .console import reporting, size
from .options import File, Json


def command(file: File, as_json: Json = False) -> None:
    """Show a file's methods, inputs, operators, delegates and memory."""
    with reporting(as_json) as result:
        summary, obstacle = _read(file)
        result.data = {"file": file, **vars(summary), "cannot_run": obstacle}
        origin = f"target {summary.target}" if summary.target else "written by ExecuTorch"
        result.lines = [f"{file}: {size(summary.file_bytes)}, {size(summary.constant_bytes)} of constants, {origin}"]
        classifier = Classifier.from_metadata(summary.metadata)
        if classifier.preprocessing:
            result.lines.append(f"preprocessing: {classifier.preprocessing}")
        if classifier.labels:
            result.lines.append(f"labels: {len(classifier.labels)} ({'; '.join(classifier.labels[:2])}; ...)")
        if task := read_parts(file):
            result.data["task"] = task.summary()
            result.lines.append(f"task: {task}")
        if language := read_language(file):
            result.data["language_model"] = language.summary()
            result.lines.append(f"language model: {language}")
        if obstacle:
            result.lines.append(f"cannot run here: {obstacle}")
        for method in summary.methods:
            result.lines += ["", *_method_lines(method)]


def _read(file: Path) -> tuple[Summary, str | None]:
    """A sound file is shown even if it needs a delegate or a kernel that this runtime lacks."""
    try:
        load(file, threads=1, low_memory=True).close()
    except ProgramError as refusal:
        try:
            return summarize(file, verify=True), str(refusal)
        except ProgramError:
            raise refusal from None
    return summarize(file), None


def _method_lines(method: MethodSummary) -> list[str]:
    return [
        f"method {method.name}: {method.instructions} instructions, arena {size(method.arena_bytes)}",
        *(f"  input     {_describe(value)}" for value in method.inputs),
        *(f"  output    {_describe(value)}" for value in method.outputs),
        *(f"  delegate  {name}" for name in method.delegates),
        *(f"  {count:6} x  {name}" for name, count in method.operators.items()),
    ]


def _describe(value: Value) -> str:
    if value.shape is None:
        is_fixed = not value.dynamic and value.value is not None
        return f"{value.name}: {value.dtype} = {value.value!r}" if is_fixed else f"{value.name}: {value.dtype}"
    shape = f"[{', '.join(map(str, value.shape))}]"
    only_largest = value.dynamic and all(isinstance(size, int) for size in value.shape)
    return f"{value.name}: {value.dtype} up to {shape}" if only_largest else f"{value.name}: {value.dtype} {shape}"
