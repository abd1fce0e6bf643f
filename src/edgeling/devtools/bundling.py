"""A program and its test cases, as a .bpte file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..compiler import Program
from ..compiler.program import save_file
from ..decibels import EXACT_DB
from ..devices.local import to_numpy
from ..errors import ExportError, InputError
from ..format import bundle as stored
from ..format import records
from ..frontend import trees
from ..models.sources import Source
from ..runtime import Port
from ..runtime.library import DTYPE_CODES
from .checking.reference import Reference
from .checking.run import cases_by_method
from .checking.subject import Results, Subject, Trial
from .checking.trials import differs, variations
from .compare import compare
from .eager import as_cases
from .verification import default_tolerance

# For a quantized program whose cases expect the float model's outputs.
_LOSS_MARGIN_DB, _LOWEST_DB = 6.0, 10.0


@dataclass(frozen=True)
class Case:
    inputs: Any
    """A tuple of positional inputs, a dict of keyword inputs, or an `Example` with both."""
    expected: Any = None
    """As the model returns it. None leaves it to the reference."""


@dataclass(frozen=True, repr=False)
class Bundle:
    buffer: bytes
    """The whole .bpte file."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """A file that is already there stays whole unless this succeeds."""
        save_file(path, self.buffer)


def bundle(
    program: Program | str | os.PathLike[str] | bytes,
    cases: Iterable[Any] | Mapping[str, Iterable[Any]],
    *,
    reference: torch.nn.Module | None = None,
) -> Bundle:
    """Join a program with test cases: a list for its default method, or a dict of lists by method.

    A case is a `Case`, or just its inputs. Outputs that it does not give come from `reference` in eager PyTorch or,
    without one, from the graph that `export` captured, which for a quantized program is the quantized one. A method's
    cases run in order, from the initial state.
    """
    subject = Subject(program, reference)
    by_method = cases_by_method(subject, cases)
    if not by_method:
        raise ExportError("a bundle needs test cases. Give a list of inputs for at least one method.")
    return _joined(subject, [_suite_of_cases(subject, name, by_method[name]) for name in sorted(by_method)])


def bundle_source(program: Program, source: Source, samples: Sequence[Sequence[Any]]) -> Bundle:
    """For a command's model. Without samples, the cases are its example and two variations of that.

    They are the check's first calls, with the same tolerances. So a program that passes the check passes these.
    """
    subject = Subject(program, source.model)
    method = "forward" if "forward" in subject.graphs else next(iter(subject.graphs))
    trials = [subject.trial(method, case, f"case {n}") for n, case in enumerate(as_cases(source, samples))]
    _stored_inputs(subject, trials)  # It names what is wrong with an input, as the model would not.
    if not samples:
        trials += [trial for trial in variations(subject, trials[0]) if differs(trial, trials[0])]
    reference = Reference(subject, trials)
    return _joined(subject, [_suite(subject, reference.trials, reference.expected, _measured(subject, reference))])


@dataclass(frozen=True)
class _Suite:
    cases: stored.Suite
    tolerances: list[list[stored.Tolerance]]
    """By case and output."""


def _joined(subject: Subject, suites: Sequence[_Suite]) -> Bundle:
    by_case = [suite.tolerances for suite in suites]
    by_suite = [list(map(_loosest, zip(*cases, strict=True))) for cases in by_case]
    file = stored.BundleFile(subject.file.data, [suite.cases for suite in suites], by_suite, by_case)
    return Bundle(stored.write_bundle(file))


def _loosest(tolerances: Sequence[stored.Tolerance]) -> stored.Tolerance:
    """For one output: limits on the whole that every case's tolerance implies."""
    has_ties = any(np.isinf(np.frombuffer(each.allowed or b"", "<f4")).any() for each in tolerances)
    return stored.Tolerance(
        least_sqnr=-EXACT_DB if has_ties else min(each.least_sqnr for each in tolerances),
        step=max(each.step for each in tolerances),
        most_steps=max(each.most_steps for each in tolerances),
        any_shape=any(each.any_shape for each in tolerances),
        any_shift=any(each.any_shift for each in tolerances),
    )


def _suite_of_cases(subject: Subject, method: str, given: list[Any]) -> _Suite:
    if not given or any(isinstance(case, torch.Tensor | np.ndarray) for case in given):
        raise ExportError(f"method '{method}' needs a list of cases, each a tuple of inputs, as in [(x,), (y,)].")
    cases = [case if isinstance(case, Case) else Case(case) for case in given]
    trials = [subject.trial(method, case.inputs, f"case {n}") for n, case in enumerate(cases)]
    _stored_inputs(subject, trials)
    missing = [n for n, case in enumerate(cases) if case.expected is None]
    if missing and not subject.has_model(method) and not subject.graphs:
        raise ExportError(
            f"case {missing[0]} has no expected outputs. Give Case(inputs, expected), or pass a reference."
        )
    computed = Reference(subject, trials) if missing else None
    expected = [[to_numpy(leaf) for leaf in trees.leaves(case.expected)] for case in cases]
    if computed:
        for n in missing:
            results = (computed.in_float or computed.expected)[n]
            expected[n] = results[: len(results) - len(trials[n].inputs)]
    _stored_outputs(subject, method, expected)

    if not subject.quantized:
        tolerances = _measured(subject, Reference(subject, trials, expected))
    elif subject.graphs:
        of_graph = computed or Reference(subject, trials)
        tolerances = [
            list(map(_allowing_for_loss, *per_output))
            for per_output in zip(_measured(subject, of_graph), expected, of_graph.expected, strict=True)
        ]
    else:
        tolerances = [[default_tolerance(subject.precision, column) for column in zip(*expected, strict=True)]] * len(
            cases
        )
    return _suite(subject, trials, expected, tolerances)


def _measured(subject: Subject, reference: Reference) -> list[list[stored.Tolerance]]:
    outputs = range(subject.output_count(reference.trials[0].method))
    return [reference.final_tolerances(position, outputs) for position in range(len(reference.trials))]


def _allowing_for_loss(tolerance: stored.Tolerance, expected: Any, of_graph: Any) -> stored.Tolerance:
    """A case may expect the float model's output, from which the quantized graph's is some way off."""
    distance = compare(expected, of_graph, stored.Tolerance(-EXACT_DB))
    if distance.sqnr == EXACT_DB:
        return tolerance
    least = max(min(tolerance.least_sqnr, distance.sqnr - _LOSS_MARGIN_DB), _LOWEST_DB)
    return stored.Tolerance(least, tolerance.step, tolerance.most_steps)


def _suite(
    subject: Subject, trials: Sequence[Trial], results: Sequence[Results], tolerances: list[list[stored.Tolerance]]
) -> _Suite:
    method = trials[0].method
    outputs = _stored_outputs(subject, method, [each[: subject.output_count(method)] for each in results])
    return _Suite(stored.Suite(method, tuple(map(stored.Case, _stored_inputs(subject, trials), outputs))), tolerances)


def _stored_inputs(subject: Subject, trials: Sequence[Trial]) -> list[tuple[stored.Value, ...]]:
    ports = subject.outline.method(trials[0].method).inputs
    return [_store(trial.inputs, ports, f"case {n}: input") for n, trial in enumerate(trials)]


def _stored_outputs(subject: Subject, method: str, expected: Sequence[Results]) -> list[tuple[stored.Value, ...]]:
    ports = subject.outline.method(method).outputs
    return [_store(outputs, ports, f"case {n}: expected output") for n, outputs in enumerate(expected)]


def _store(values: Sequence[Any], ports: Sequence[Port], role: str) -> tuple[stored.Value, ...]:
    if len(values) != len(ports):
        raise InputError(f"{role}s: the program has {len(ports)}, but {len(values)} were given. Give one for each.")
    return tuple(stored.Value(_content(to_numpy(value), port, role)) for value, port in zip(values, ports, strict=True))


def _content(value: Any, port: Port, role: str) -> Any:
    if port.kind != "tensor":
        # The schema has no None and no string. A program takes and gives the same one in every call.
        if port.kind in ("str", "none"):
            return records.Int()
        if port.kind == "float":
            return records.Double(float(value))
        return records.Bool(bool(value)) if port.kind == "bool" else records.Int(int(value))
    array, dtype = np.asarray(value), str(port.dtype)
    fits = array.shape == tuple(port.shape)
    if port.dynamic and array.ndim == len(port.shape):
        fits = all(size <= most for size, most in zip(array.shape, port.shape, strict=True))
    if not fits or array.dtype.name != dtype.replace("bfloat16", "float32"):
        shape = f"up to {list(port.shape)}" if port.dynamic else list(port.shape)
        raise InputError(
            f"{role} '{port.name}' is {array.dtype.name} {list(array.shape)}, but the program has {dtype} {shape}. "
            "Give a case that fits it."
        )
    return stored.Tensor.of(array, DTYPE_CODES[dtype], dtype)
