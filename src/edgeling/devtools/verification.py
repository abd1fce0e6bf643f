"""Running a bundle's test cases on a device."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..devices import Call, Device, Setup, find_device
from ..devices.outline import Outline
from ..errors import InputError, ProgramError
from ..format import bundle as stored
from ..format import read_program
from ..runtime.library import DTYPES
from .compare import EXACT_DB, compare, nominal_step
from .precision import Precision, precision_of
from .summary import Value, summarize


@dataclass(frozen=True)
class OutputVerdict:
    method: str
    case: int
    name: str
    sqnr: float
    max_error: float
    steps: float | None
    """The largest error in quantization steps. None in a float program."""
    required_sqnr: float
    passed: bool


@dataclass(frozen=True)
class Verdict:
    passed: bool
    cases: int
    failed_cases: int
    outputs: list[OutputVerdict]


def default_tolerance(precision: Precision, expected: Sequence[Any]) -> stored.Tolerance:
    """For one output, of which only the expected values and the program's precision are known."""
    if precision.quantized:
        return stored.Tolerance(precision.least_sqnr, nominal_step(expected))
    return stored.Tolerance(precision.least_sqnr if np.asarray(expected[0]).dtype.kind in "fc" else EXACT_DB)


def unpack(values: Sequence[stored.Value], declared: Sequence[Value]) -> list[Any]:
    """A case's inputs or outputs. None and strings are not stored: they are the program's own."""

    def content(value: Any, port: Value) -> Any:
        if port.dtype in ("str", "none"):
            return port.value
        if isinstance(value, stored.Tensor) and value.dtype not in DTYPES:
            raise ProgramError(f"the bundle has a tensor of ScalarType {value.dtype}, which is not supported.")
        return value.array(DTYPES[value.dtype]) if isinstance(value, stored.Tensor) else value.value

    if len(values) != len(declared):
        raise ProgramError("a case of the bundle does not fit its method. Bundle the program again.")
    return [content(value.content, port) for value, port in zip(values, declared, strict=True)]


def verify(
    source: str | os.PathLike[str] | bytes,
    *,
    device: str | Device = "local",
    method: str | None = None,
    min_sqnr: float | None = None,
    setup: Setup | None = None,
) -> Verdict:
    """Run the cases of a .bpte file, or those of one method. `min_sqnr` replaces the bundle's tolerances."""
    file = stored.read_bundle(source)
    program = memoryview(file.program)
    chosen = [(n, suite) for n, suite in enumerate(file.suites) if suite.cases and method in (None, suite.method)]
    if not chosen:
        tested = ", ".join(suite.method for suite in file.suites if suite.cases)
        cure = f"Choose from: {tested}" if tested else "Bundle the program again, with some"
        raise InputError(f"the bundle has no test cases{f' for {method!r}' if method else ''}. {cure}.")
    summary, outline, precision = summarize(program), Outline.read(program), precision_of(read_program(program))

    verdicts = []
    with find_device(device).open(program, setup or Setup()) as session:
        for position, suite in chosen:
            ports = summary.method(outline.method(suite.method).name)
            expected = [unpack(case.expected, ports.outputs) for case in suite.cases]
            tolerances = file.tolerances[position] if position < len(file.tolerances) else ()
            if len(tolerances) != len(ports.outputs):
                tolerances = [default_tolerance(precision, column) for column in zip(*expected, strict=True)]
            if min_sqnr is not None:
                tolerances = [stored.Tolerance(min_sqnr, each.step) for each in tolerances]
            calls = (
                Call(unpack(case.inputs, ports.inputs), suite.method, label=f"{suite.method}, case {n}")
                for n, case in enumerate(suite.cases)
            )
            for n, actual in enumerate(session.run(calls)):
                for port, want, have, tolerance in zip(ports.outputs, expected[n], actual, tolerances, strict=True):
                    if port.dtype not in ("str", "none"):
                        verdicts.append(_judge(suite.method, n, port.name, want, have, tolerance))
    failed = {(each.method, each.case) for each in verdicts if not each.passed}
    return Verdict(not failed, sum(len(suite.cases) for _, suite in chosen), len(failed), verdicts)


def _judge(method: str, case: int, name: str, want: Any, have: Any, tolerance: stored.Tolerance) -> OutputVerdict:
    found = compare(name, [want], [have], tolerance.least_sqnr, exact_integers=False)
    steps = found.max_error / tolerance.step if tolerance.step else None
    passed = found.passed or (steps is not None and steps <= tolerance.most_steps)
    return OutputVerdict(method, case, name, found.sqnr, found.max_error, steps, tolerance.least_sqnr, passed)
