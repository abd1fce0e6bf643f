"""`edgeling bench`"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..devtools import timing
from ..devtools.summary import summarize
from ..errors import InputError
from ..models.arrays import InputReader
from ..models.classifier import Classifier
from ..runtime import load
from .console import log, reporting, size
from .options import MODEL_HELP, File, Json, MethodName, Threads


def command(
    file: File,
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT]...", help="One call's inputs, as for run. [default: random]")
    ] = None,
    against_pytorch: Annotated[
        str | None, typer.Option(metavar="MODEL", help=f"Also time this model in eager PyTorch: {MODEL_HELP}")
    ] = None,
    runs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Timed calls. [default: a second's worth]")
    ] = None,
    method: MethodName = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Measure latency, load time and memory."""
    with reporting(as_json) as result:
        start = time.perf_counter()
        model = load(file, threads=threads)
        load_ms = (time.perf_counter() - start) * 1e3
        chosen = model.method(method)
        if inputs:
            values = InputReader(chosen.inputs, Classifier.from_metadata(model.metadata)).read(inputs)
        else:
            values = timing.synthetic_inputs(summarize(file).method(chosen.name).inputs)

        def call() -> None:
            model.reset()  # State that grows, such as a cache's position, would overflow.
            chosen.run_flat(values)

        first_ms = timing.milliseconds(call)
        memory = {**vars(model.memory), "file_bytes": file.stat().st_size, "peak_bytes": timing.peak_memory_bytes()}
        rivals = [_eager(against_pytorch, values, model.threads)] if against_pytorch else []
        ours, *others = timing.measure([call, *rivals], runs)

        shapes = {port.name: list(getattr(v, "shape", ())) for port, v in zip(chosen.inputs, values, strict=True)}
        result.data = {"threads": model.threads, "instruction_set": model.instruction_set, "inputs": shapes}
        result.data |= {**vars(ours), "load_ms": load_ms, "first_run_ms": first_ms, "memory": memory}
        result.lines = [
            f"inputs    {', '.join(f'{name} {shape}' for name, shape in shapes.items())}",
            f"latency   {ours.median_ms:.3f} ms (median of {ours.runs}; least {ours.min_ms:.3f}, 90% under "
            f"{ours.p90_ms:.3f}) on {model.threads} thread(s), {model.instruction_set}",
            f"load      {load_ms:.1f} ms, then {first_ms:.1f} ms for the first call",
            f"memory    {size(memory['allocated_bytes'])} allocated (arena {size(memory['arena_bytes'])}), "
            f"{size(memory['file_bytes'])} mapped, process peak {size(memory['peak_bytes'])}",
        ]
        for eager in others:
            speedup = eager.median_ms / ours.median_ms
            result.data |= {"pytorch": eager, "speedup": speedup}
            result.lines.append(f"PyTorch   {eager.median_ms:.3f} ms; Edgeling is {speedup:.2f} times as fast")


def _eager(model: str, values: list[Any], threads: int) -> Callable[[], Any]:
    log.info(f"Loading {model}")
    import torch

    from ..devtools.eager import to_torch
    from ..models.sources import Options, load_source

    source = load_source(model, Options(pretrained=False) if model.startswith(("timm:", "torchvision:")) else Options())
    torch.set_num_threads(threads)
    try:
        module, (args, kwargs) = source.module(), source.arguments(to_torch(values, source.example()))
        call = torch.inference_mode()(lambda: module(*args, **kwargs))
        call()
    except (RuntimeError, ValueError, AssertionError, IndexError) as error:
        raise InputError(
            f"{model} does not take the file's inputs ({error}). Name the model that was exported."
        ) from None
    return call
