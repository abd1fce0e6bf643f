"""From a model to firmware that has been checked on a simulator, and the account of that firmware."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.export import ExportedProgram

from .. import targets
from ..compiler import Program, export
from ..devices import Call, Setup, find_device
from ..devices.outline import Outline
from ..devices.simulator import Simulator
from ..errors import ExportError
from ..firmware.boards import BOARDS
from ..firmware.image import Sizes, measure_sizes
from ..firmware.listing import Row, list_rows
from ..firmware.needs import Needs
from ..format.bundle import read_bundle
from ..frontend.capture import Example, as_example, capture
from ..quantize.samples import flat_samples
from ..targets.mcu.limits import module_paths
from .bundling import Bundle, bundle
from .debug_record import SUFFIX
from .recording import record
from .summary import summarize
from .verification import Verdict, unpack, verify

_CASES = 4


@dataclass(frozen=True)
class Simulation:
    device: str
    verdict: Verdict
    """Against the bundle's reference, which for a quantized program is the quantized graph in PyTorch."""
    same_bits: bool
    """Whether every output equals that of this machine's runtime."""
    instructions: int
    """Of one call."""
    passed: bool


@dataclass(frozen=True)
class Deployment:
    """`print` shows it as a table."""

    graph: list[Row]
    fallbacks: dict[str, int]
    """How often each operator is called that has no int8 kernel of the target's own."""
    flash_bytes: int
    ram_bytes: int
    sizes: Sizes
    simulation: Simulation | None

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield from _table(self.graph)
        listed = ", ".join(f"{name} x{count}" for name, count in self.fallbacks.items())
        yield f"Fallbacks: {listed}" if listed else "Fallbacks: none, so every operator has an int8 kernel"
        yield from str(self.sizes).splitlines()
        if found := self.simulation:
            worst = min(found.verdict.outputs, key=lambda each: (each.passed, each.sqnr), default=None)
            measure = f", at least {worst.sqnr:.1f} dB" if worst else ""
            yield (
                f"{found.device}: {found.verdict.cases - found.verdict.failed_cases} of {found.verdict.cases} case(s) "
                f"match the reference{measure}, with {'the same' if found.same_bits else 'other'} bits "
                f"{'as' if found.same_bits else 'than'} on this machine, in {found.instructions:,} instructions a call"
                + ": FAILS"
                * (not found.passed)
            )


def _table(rows: list[Row]) -> list[str]:
    several = len({row.method for row in rows}) > 1
    cells = [("#", "operator", "kernel", "module", "result", "constants")]
    for row in rows:
        number = f"{row.method}:" * several + str(row.instruction)
        cells.append((number, row.operator, row.kernel, row.module, row.result, f"{row.constant_bytes:,}"))
    forms = [f"{side}{max(len(each[n]) for each in cells)}" for n, side in enumerate("><<<<>")]
    return ["  ".join(map(format, each, forms)) for each in cells]


def require_simulator(target: str) -> None:
    """Refuses before the work is done, not after."""
    Simulator(BOARDS[target]).require_tools()


def _simulate(program: Program, cases: Bundle, device: str, exact: bool) -> Simulation:
    summary, outline = summarize(program.buffer), Outline.read(program.buffer)
    calls = [
        Call(unpack(case.inputs, summary.method(outline.method(suite.method).name).inputs), suite.method, reset=not n)
        for suite in read_bundle(cases.buffer).suites
        for n, case in enumerate(suite.cases)
    ]
    with find_device("local").open(program.buffer, Setup(1)) as host:
        wanted = [value for outputs in host.run(calls) for value in outputs]
    with find_device(device).open(program.buffer, Setup()) as session:
        found = [value for outputs in session.run(calls) for value in outputs]
        instructions = session.measure(calls[0]).first_run
    same = all(map(_equal, wanted, found))
    verdict = verify(cases.buffer, device=device)
    return Simulation(device, verdict, same, instructions, verdict.passed and (same or not exact))


def _equal(a: Any, b: Any) -> bool:
    return np.array_equal(a, b, equal_nan=np.asarray(a).dtype.kind in "fc")


def examine(program: Program, cases: Bundle | None) -> Deployment:
    """With cases, it also runs them on the target's simulator."""
    needs = Needs.of(program.buffer)
    rows, sizes = list_rows(needs.file, module_paths(program.origins)), measure_sizes(needs)
    others = [row for row in rows if row.kernel != "int8"]
    fallbacks = Counter(f"{row.operator} ({row.result.partition('[')[0]})" for row in others)
    # A portable kernel on floats may call the C library, whose last bits are its own.
    exact = not any(row.kernel == "portable" and not row.result.startswith("int8") for row in others)
    simulation = _simulate(program, cases, needs.board.device, exact) if cases else None
    return Deployment(rows, dict(fallbacks), sizes.flash_bytes, sizes.ram_bytes, sizes, simulation)


def _keeping_first(samples: Any, model: Any, inputs: Any, dynamic_shapes: Any, kept: list[Example]) -> Iterator[Any]:
    """Samples stream, and may come in batches or with none. The first are kept as the calls that they stand for."""
    if not isinstance(model, ExportedProgram):
        model = capture(model, replace(as_example(inputs), dynamic_shapes=dynamic_shapes))
    module = model.module()
    for sample in samples:
        yield sample
        if len(kept) < _CASES:
            kept += (Example(*model.call_spec.in_spec.unflatten(flat)) for flat in flat_samples(module, [sample]))


def deploy(
    model: Any,
    example_inputs: Any,
    output: str | os.PathLike[str],
    *,
    target: str | targets.Target,
    calibration: Iterable[Any] | None,
    quantize: Any = "int8",
    dynamic_shapes: Any = None,
) -> Deployment:
    """Export for a microcontroller, print the final graph, and run the firmware on the target's simulator.

    If its outputs match the quantized reference on the first calibration samples, this writes the .pte to `output`, and
    the .bpte and the record beside it. If not, it raises ExportError. The other arguments are those of `export`.
    """
    chosen, path = targets.resolve(target), Path(output)
    if chosen.name not in BOARDS:
        raise ExportError(f"target '{chosen.name}' has no firmware. Give {' or '.join(BOARDS)}, or use `export`.")
    if path.suffix in (".bpte", SUFFIX) or not path.name or path.is_dir() or not path.parent.is_dir():
        raise ExportError(f"cannot write '{path}'. Give a name that ends in .pte, in a folder that exists.")
    require_simulator(chosen.name)
    kept: list[Example] = []
    streams = isinstance(calibration, Iterable) and not isinstance(calibration, str | Mapping | Tensor | np.ndarray)
    samples = _keeping_first(calibration, model, example_inputs, dynamic_shapes, kept) if streams else calibration
    program = export(model, example_inputs, chosen, dynamic_shapes, quantize, samples)
    cases = bundle(program, kept[:_CASES] or [example_inputs])
    print(found := examine(program, cases))
    if found.simulation and not found.simulation.passed:
        raise ExportError(
            f"the firmware does not match the reference on {found.simulation.device}, so {path} was not written. "
            "Export with --record, and `edgeling profile --reference` finds the first layer that diverges."
        )
    program.save(path)
    cases.save(path.with_suffix(".bpte"))
    record(program).save(path.with_suffix(SUFFIX))
    return found
