"""`edgeling bench`"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..catalog import descriptors
from ..devices import Call, Setup, find_device
from ..devtools import timing
from ..devtools.summary import summarize
from ..devtools.throughput import measure_throughput, one_token
from ..errors import InputError
from ..models.arrays import reader_for
from .console import log, reporting, size
from .options import MODEL_HELP, AdbHost, DeviceName, File, Json, MemoryLimit, MethodName, Threads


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
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Measure latency, load time and memory."""
    with reporting(as_json) as result:
        if against_pytorch and device != "local":
            raise InputError("--against-pytorch compares on this machine. Leave it out, or leave out --device.")
        place = find_device(device, adb_host)
        setup = Setup(threads, memory_limit)
        with place.open(file, setup) as session:
            chosen = session.outline.method(method)
            if inputs:
                values = reader_for(file, chosen, session.outline.metadata).read(inputs)
            else:
                values = one_token(file) or timing.synthetic_inputs(summarize(file).method(chosen.name).inputs)
            call = Call(values, method)
            found = session.measure(call, 1 if against_pytorch else runs)
            ours = timing.Latency.of(found.runs / 1e6)
            eager = None
            if against_pytorch:
                rival, rival_device = _eager(against_pytorch, values, found.threads, summarize(file).target)
                ours, eager = timing.measure([lambda: next(session.run([call])), rival], runs)

        shapes = {port.name: list(getattr(v, "shape", ())) for port, v in zip(chosen.inputs, values, strict=True)}
        memory = {**found.memory, "file_bytes": file.stat().st_size}
        result.data = {"device": device, "threads": found.threads, "instruction_set": found.instruction_set}
        result.data |= {"inputs": shapes, "memory": memory}
        result.lines = [f"inputs    {', '.join(f'{name} {shape}' for name, shape in shapes.items())}"]
        if found.unit == "ns":
            result.data |= {**vars(ours), "load_ms": found.load / 1e6, "first_run_ms": found.first_run / 1e6}
            result.lines += [
                f"latency   {ours.median_ms:.3f} ms (median of {ours.runs}; least {ours.min_ms:.3f}, 90% under "
                f"{ours.p90_ms:.3f}) on {found.threads} thread(s), {found.instruction_set}",
                f"load      {found.load / 1e6:.1f} ms, then {found.first_run / 1e6:.1f} ms for the first call",
            ]
        else:
            result.data |= {found.unit: int(found.runs.min()), f"load_{found.unit}": found.load}
            result.lines.append(f"cost      {found.runs.min():,} {found.unit} a call, after {found.load:,} to load")
        result.lines.append(f"memory    {_memory_line(memory)}")
        text = None if inputs else measure_throughput(file, place, setup)
        if text:
            result.data |= vars(text)
            result.lines.append(f"text      {text}")
        if device.startswith("qemu") and found.unit == "ns":
            log.warning("these are an emulator's times, which say nothing about real hardware.")
        if eager:
            speedup = eager.median_ms / ours.median_ms
            result.data |= {"pytorch": eager, "pytorch_device": rival_device, "speedup": speedup}
            result.lines.append(
                f"PyTorch   {eager.median_ms:.3f} ms on {rival_device}; Edgeling is {speedup:.2f} times as fast"
            )


def _memory_line(memory: dict[str, int]) -> str:
    if "flash_bytes" in memory:
        return (
            f"{size(memory['flash_bytes'])} of flash, {size(memory['peak_bytes'])} of RAM (arena "
            f"{size(memory['arena_bytes'])}; {size(memory['stack_bytes'])} of the stack was used)"
        )
    return (
        f"{size(memory['allocated_bytes'])} allocated (arena {size(memory['arena_bytes'])}), "
        f"{size(memory['file_bytes'])} mapped, process peak {size(memory['peak_bytes'])}"
    )


def _eager(model: str, values: list[Any], threads: int, target: str | None) -> tuple[Callable[[], Any], str]:
    """A call of the model, and its device. On a GPU it pays for the same copies in and out as the program does."""
    log.info(f"Loading {model}")
    import torch

    from ..devtools.eager import to_torch
    from ..frontend import trees
    from ..models.sources import Options, load_source

    source = load_source(model, Options(pretrained=False) if model.startswith(("timm:", "torchvision:")) else Options())
    torch.set_num_threads(threads)
    descriptor = descriptors().get(target or "")
    has_device = descriptor and torch.get_device_module(descriptor.eager_device).is_available()
    device = descriptor.eager_device if descriptor and has_device else "cpu"

    def on_gpu() -> Any:
        moved, named = trees.map_only(torch.Tensor, lambda tensor: tensor.to(device), (args, kwargs))
        return trees.map_only(torch.Tensor, torch.Tensor.cpu, module(*moved, **named))

    try:
        module = source.module().to(device)
        args, kwargs = source.arguments(to_torch(values, source.example()))
        call = torch.inference_mode()(on_gpu if device != "cpu" else lambda: module(*args, **kwargs))
        call()
    except (RuntimeError, ValueError, AssertionError, IndexError) as error:
        raise InputError(
            f"{model} does not take the file's inputs ({error}). Name the model that was exported."
        ) from None
    return call, device
