"""`check`: a program on this machine's engine for its target, against its graph and its model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from ...compiler import Program
from ...errors import EdgelingError, InputError
from ...quantize.detections import with_empty_queries_as_expected, with_ties_in_order
from ...runtime import Model, load
from .findings import Findings
from .reference import Reference
from .report import Check
from .subject import Results, Subject, Trial, results_of
from .trials import Series, make_plan


def check(
    program: Program | str | os.PathLike[str] | bytes,
    model: torch.nn.Module | ExportedProgram | Mapping[str, ExportedProgram],
    cases: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
    *,
    threads: int | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
) -> Check:
    """Whether a program computes its own graph, and how much it has lost against the model that it was exported from.

    `cases` is a list of calls for the default method, or a dict of such lists by method. A call is a tuple of
    positional inputs, a dict of keyword inputs, or an `Example`. The check adds calls with other values and at other
    sizes, and for the other methods. The model is left as it was. `threads` and `plugins` are as in `edgeling.load`.
    """
    subject = Subject(program, model)
    given = {method: given_trials(subject, method, calls) for method, calls in cases_by_method(subject, cases).items()}
    source = program.buffer if isinstance(program, Program) else program
    with load(source, threads=threads, plugins=plugins) as loaded:
        return check_subject(subject, given, loaded)


def cases_by_method(subject: Subject, cases: Any) -> dict[str, list[Any]]:
    if cases is None:
        return {}
    by_method = cases if isinstance(cases, Mapping) else {None: cases}
    return {subject.outline.method(name).name: list(calls) for name, calls in by_method.items()}


def given_trials(subject: Subject, method: str, calls: Sequence[Any]) -> Series:
    if not calls or any(isinstance(call, torch.Tensor | np.ndarray) for call in calls):
        raise InputError(f"method '{method}' needs a list of cases, each a tuple of inputs, as in [(x,), (y,)].")
    return [subject.trial(method, inputs, f"case {number}") for number, inputs in enumerate(calls)]


def check_subject(subject: Subject, given: Mapping[str, Series], loaded: Model) -> Check:
    plan = make_plan(subject, given)
    progress = _Progress(subject, loaded, plan.notes)
    references: list[Reference] = []
    for versions in plan.choices:
        reference = progress.reference_for(versions)
        progress.run(reference)
        if any(trial.given for trial in reference.trials) or not references:
            references.append(reference)
    # By now the program has run at every size, and has changed all its state.
    for reference in references:
        progress.run(reference, again=True)
    return progress.report()


class _Progress:
    def __init__(self, subject: Subject, loaded: Model, notes: Sequence[str]) -> None:
        self._subject, self._loaded = subject, loaded
        self._notes = list(notes)
        self._failures: list[str] = []
        self._findings: dict[tuple[str, int], Findings] = {}
        self._calls = 0

    def reference_for(self, versions: Sequence[Series]) -> Reference:
        for series in versions:
            try:
                reference = Reference(self._subject, series)
            except InputError:
                self._loaded.reset()
                for trial in series:  # The program says better what is wrong with a user's input.
                    if trial.given:
                        self._call(trial)
                raise
            if reference.trials:
                break
        tried = {trial.label for trial in reference.trials}
        for trial, reason in reference.refused[:1]:
            if trial.label not in tried and not _is_empty(trial):
                self._notes.append(f"Not tried: {trial.label}, since {reason}.")
        return reference

    def _call(self, trial: Trial) -> Results:
        inputs = trial.own_inputs()
        outputs = self._loaded.method(trial.method).run_flat(inputs)
        return results_of(outputs, inputs)

    def run(self, reference: Reference, again: bool = False) -> None:
        self._loaded.reset()
        for position, trial in enumerate(reference.trials):
            try:
                actual = self._call(trial)
            except EdgelingError as error:
                if not again:
                    self._refused(reference, position, error)
                if self._subject.stateful:
                    return  # The states are no longer the same.
                continue
            self._calls += 1
            self._judge(reference, position, actual, again)
            if again and not self._subject.stateful:
                return

    def _refused(self, reference: Reference, position: int, error: EdgelingError) -> None:
        """The model takes the call, and the program does not. That is a fault unless the graph states the refusal."""
        trial = reference.trials[position]
        stated = isinstance(error, InputError)
        if self._subject.graphs:
            try:
                reference.of_graph(position)
                stated = False
            except Exception as refusal:
                stated = isinstance(refusal, InputError) or trial.doubtful
        if stated and trial.given:
            raise error
        if stated or _is_empty(trial):
            self._notes.append(f"The program refuses {trial.label}: {error}")
        else:
            self._failures.append(f"the program refuses {trial.label}, which the model takes: {error}")

    def _judge(self, reference: Reference, position: int, actual: Results, again: bool) -> None:
        trial, in_float = reference.trials[position], reference.in_float[position]
        outputs = self._subject.output_count(trial.method)
        if len(in_float) != len(actual):
            wanted = len(in_float) - len(trial.inputs)
            self._failures.append(f"on {trial.label}, the model has {wanted} output(s), and the program {outputs}.")
            return
        settle = with_empty_queries_as_expected if self._subject.quantized else with_ties_in_order
        actual = settle(self._subject.result_names(trial.method), reference.expected[position], actual)
        before = results_of([], trial.inputs)
        for result, have in enumerate(actual):
            if result >= outputs and all(_same(before[result - outputs], after) for after in (have, in_float[result])):
                continue  # An input that neither of them wrote to.
            if (trial.method, result) not in self._findings:
                self._findings[trial.method, result] = Findings(self._subject, trial.method, result)
            self._findings[trial.method, result].add(reference, position, actual, again)

    def report(self) -> Check:
        findings = list(self._findings.values())
        outputs = [each.summary() for each in findings]
        notes = self._notes + [note for each in findings for note in each.notes()]
        failures = list(self._failures)
        if not self._calls and not failures:
            failures.append("no call could be made. Give cases that the model takes.")
        if findings and all(each.only_nan for each in findings):
            failures.append("the model gives nothing but NaN, so nothing was compared. Look at its weights and inputs.")
        if self._subject.quantized and not self._subject.graphs:
            notes.append("A file does not hold its quantized graph, so only the loss against the model was judged.")
        passed = not failures and all(output.passed for output in outputs)
        return Check(passed, outputs, self._calls, list(dict.fromkeys(failures)), list(dict.fromkeys(notes)))


def _same(a: Any, b: Any) -> bool:
    return np.array_equal(a, b, equal_nan=np.asarray(a).dtype.kind in "fc")


def _is_empty(trial: Trial) -> bool:
    """A bound that is not given is 0, so few users mean a program to take empty tensors."""
    return not trial.given and any(isinstance(value, torch.Tensor) and not value.numel() for value in trial.inputs)
