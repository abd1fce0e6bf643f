"""`edgeling verify`"""

from pathlib import Path
from typing import Annotated

import typer

from ..devices import Setup, find_device
from ..devtools.verification import OutputVerdict, verify
from .console import CHECK_FAILED, reporting
from .options import AdbHost, DeviceName, Json, MemoryLimit, Threads


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .bpte file.")],
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Run only this method's cases.")] = None,
    min_sqnr: Annotated[
        float | None, typer.Option(metavar="DB", help="What each output must reach. [default: the bundle's own]")
    ] = None,
    threads: Threads = None,
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Run a bundle's test cases."""
    with reporting(as_json) as result:
        setup = Setup(threads, memory_limit)
        verdict = verify(file, device=find_device(device, adb_host), method=method, min_sqnr=min_sqnr, setup=setup)
        result.data = {"file": file, "device": device, **vars(verdict)}
        result.lines = [*map(_line, verdict.outputs)]
        result.lines.append(f"{verdict.cases - verdict.failed_cases} of {verdict.cases} case(s) passed on {device}")
        if not verdict.passed:
            result.exit_code = CHECK_FAILED
            result.lines.append("`edgeling profile FILE --reference MODEL` finds the first layer that diverges.")


def _line(item: OutputVerdict) -> str:
    steps = "" if item.steps is None else f" ({item.steps:.1f} steps)"
    verdict = "matches" if item.passed else f"FAILS, needs {item.required_sqnr:.0f} dB"
    measures = f"{item.sqnr:.1f} dB, largest error {item.max_error:.3g}{steps}"
    return f"{item.method}, case {item.case}, {item.name}: {measures}: {verdict}"
