"""Judging one result of one method, call by call, and summing that up."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ...decibels import EXACT_DB, HUGE, widened
from ...format.bundle import Tolerance
from ...quantize.detections import comparable_rows
from ..compare import FEW, LEAST_QUANTIZED_SQNR, Comparison, compare, describe_reference, is_numeric, least_sqnr
from . import loss
from .disturbance import with_float_activations
from .inputs import shuffled
from .loss import Loss
from .reference import Reference
from .report import OutputCheck
from .subject import Results, Subject, Trial, run_graph

_WEAK_SQNR = 10.0
_SHUFFLES = 4
_TYPICAL_PROBABILITY = 0.5


@dataclass(frozen=True)
class _Call:
    trial: Trial
    to_reference: Comparison
    """To the model for a float program, and to the graph for a quantized one."""
    required_sqnr: float
    to_model: Comparison
    computes_graph: bool | None
    problem: str


class Findings:
    def __init__(self, subject: Subject, method: str, result: int) -> None:
        self._subject, self._method, self._result = subject, method, result
        self._name, self._facts = subject.result_names(method)[result], subject.facts(method)[result]
        self._meaning = loss.meaning_of(subject, method, result)
        self._lossy = subject.quantized or subject.precision.engine_dtype != "float32"
        self._calls: list[_Call] = []
        self._given: list[tuple[Any, Any]] = []  # The model's result and the program's, in each of the user's calls.
        self._references: set[str] = set()  # What is odd about the reference in each call: "" if nothing.
        self._notes: list[str] = []

    @property
    def only_nan(self) -> bool:
        return self._references == {"is all NaN"}

    def add(self, reference: Reference, position: int, results: Results, again: bool) -> None:
        """`again` marks a call that is repeated after a reset."""
        trial = reference.trials[position]
        if again:
            trial = replace(trial, label=f"{trial.label}, after a reset", given=False)
        expected, actual = reference.expected[position][self._result], results[self._result]
        in_float, kept = reference.in_float[position][self._result], actual
        if self._lossy:
            in_float, kept = self._comparable(reference, position, results)
        found, tolerance = self._compare(reference, position, actual)
        to_model = found
        if self._subject.quantized:
            want, have = loss.as_judged(in_float, self._meaning), loss.as_judged(kept, self._meaning)
            to_model = compare(want, have, Tolerance(-EXACT_DB))

        computes_graph: bool | None = found.passed if self._subject.graphs else None
        problem = found.problem
        if problem and self._subject.graphs:
            computes_graph, problem = self._diagnose(reference, position, actual, tolerance, problem)
        elif not problem and self._lossy and not again:
            problem = self._lost_too_much(reference, position, in_float, kept)
        if trial.given:
            self._given.append((in_float, kept))
        if np.size(expected):
            self._references.add(describe_reference(expected))
        if found.passed and not again:
            self._note_weakness(trial, found, tolerance)
        problem = problem and f"On {trial.label}: {problem}."
        self._calls.append(_Call(trial, found, tolerance.least_sqnr, to_model, computes_graph, problem))

    def _comparable(self, reference: Reference, position: int, results: Results) -> tuple[Any, Any]:
        """The model's result and this one, in the rows that tell what is lost."""
        names = self._subject.result_names(self._method)
        return comparable_rows(names, reference.in_float[position], results, self._result)

    def _compare(self, reference: Reference, position: int, actual: Any) -> tuple[Comparison, Tolerance]:
        expected = reference.expected[position][self._result]
        if self._subject.quantized and not self._subject.graphs:  # Only the loss can be judged.
            return compare(expected, actual, Tolerance(-EXACT_DB)), Tolerance(LEAST_QUANTIZED_SQNR)
        for tolerance in reference.tolerances(position, self._result):
            found = compare(expected, actual, tolerance)
            if found.passed:
                break
        return found, tolerance

    def _diagnose(
        self, reference: Reference, position: int, actual: Any, tolerance: Tolerance, problem: str
    ) -> tuple[bool | None, str]:
        """Whether the program computes its graph, and the problem with its cause."""
        if self._subject.quantized:
            return False, f"against the quantized graph, {problem}"
        try:
            captured = reference.of_graph(position)[self._result]
        except Exception:
            return None, f"{problem}. The captured graph cannot run this call, so the fault is in capture"
        if np.shape(captured) != np.shape(reference.expected[position][self._result]):
            tolerance = Tolerance(least_sqnr([self._facts.dtype]))
        if compare(captured, actual, tolerance).passed:
            return True, f"{problem}. The program computes the captured graph, so capture has changed the model"
        return False, f"{problem}. It differs from the captured graph too, so the fault is in the target or its engine"

    def _lost_too_much(self, reference: Reference, position: int, in_float: Any, actual: Any) -> str:
        trial = reference.trials[position]
        if not _is_float(in_float) or self._facts.random:
            return ""
        if np.shape(in_float) != np.shape(actual) and self._facts.shape_from_data:
            self._notes.append(f"The size of {self._name} depends on the data, and is not always the float model's.")
            return ""
        found = Loss.of(in_float, actual, self._meaning)
        if found.problem:
            found = found.with_signal(self._usual_signal(trial, in_float))
        if not found.problem:
            return ""
        if trial.given:
            return f"too much is lost: {found.problem}"
        # A made-up input may lie outside what calibration saw. But a fault of capture shows without any rounding too.
        if self._subject.quantized and self._subject.graphs and self._captured_wrongly(reference, position):
            return f"{found.problem}. Rounding the activations is not the cause, so capture may have changed the model"
        self._notes.append(f"{self._name} loses more on {trial.label}, which the check made up: {found.problem}.")
        return ""

    def _usual_signal(self, trial: Trial, in_float: Any) -> float:
        """The power that an output may be judged against when it happens to be near zero in this call.

        It does not depend on the user's other calls, so that each input passes or fails on its own.
        """
        if self._facts.last_operator == "sigmoid":
            return np.size(in_float) * _TYPICAL_PROBABILITY**2
        if np.size(in_float) >= FEW:
            return 0.0
        generator, powers = torch.Generator().manual_seed(0), [0.0]
        for _ in range(_SHUFFLES):
            other = replace(trial, inputs=[shuffled(value, generator) for value in trial.inputs])
            with contextlib.suppress(Exception), self._subject.fresh_model():  # The model may refuse it.
                sizes = np.abs(widened(self._subject.run_model(other)[self._result]))
                powers.append(float(np.square(sizes[sizes < HUGE]).sum()))
        return max(powers)

    def _captured_wrongly(self, reference: Reference, position: int) -> bool:
        state: dict[Any, torch.Tensor] = {}
        trials = reference.trials[0 if self._subject.stateful else position : position + 1]
        for trial in trials:
            results = run_graph(with_float_activations(self._subject.graphs[trial.method]), trial, state)
        in_float, actual = self._comparable(reference, position, results)
        if np.shape(in_float) != np.shape(actual) and self._facts.shape_from_data:
            return False
        found = Loss.of(in_float, actual, self._meaning)
        # Weights of four bits lose much by themselves, so this asks for less than it does of the user's calls.
        return found.with_signal(self._usual_signal(trials[-1], in_float)).plain.sqnr < loss.LEAST_SQNR_WITHOUT_OFFSET

    def _note_weakness(self, trial: Trial, found: Comparison, tolerance: Tolerance) -> None:
        if self._facts.random:
            self._notes.append(f"{self._name} depends on random numbers, so its values are compared loosely at best.")
        elif tolerance.any_shape:
            self._notes.append(f"The size of {self._name} hangs on a tie, so it was not compared in every call.")
        elif found.ties:
            self._notes.append(f"Some values of {self._name} differ where rounding can decide a tie either way.")
        elif found.sqnr < _WEAK_SQNR and not tolerance.spare and self._subject.graphs and not self._facts.quantized:
            self._notes.append(
                f"Rounding alone changes {self._name} beyond recognition, so the check says little of it."
            )
        elif found.sqnr < least_sqnr([self._facts.dtype]) and not tolerance.spare and not self._subject.quantized:
            self._notes.append(
                f"The model amplifies rounding errors in {self._name}, so less than usual is asked of it."
            )

    def notes(self) -> list[str]:
        if self._result >= self._subject.output_count(self._method):
            return self._notes
        oddities = sorted(self._references - {""})
        if "" in self._references:  # Other calls have tried it, and a constant is then no news.
            return [f"In some calls, the model's {self._name} {odd}." for odd in oddities if "NaN" in odd] + self._notes
        return [f"The model's {self._name} {odd}, so a match says little." for odd in oddities] + self._notes

    def summary(self) -> OutputCheck:
        failed = [call for call in self._calls if call.problem]
        # The figures are those of the user's own calls, unless another one failed.
        shown = failed or [call for call in self._calls if call.trial.given] or self._calls
        worst = min(shown, key=lambda call: call.to_model.sqnr)
        problem = failed[0].problem if failed else ""
        agreement, overall_problem = self._over_given_calls(worst.to_model.sqnr)
        if overall_problem and not problem:
            problem = f"Too much is lost: {overall_problem}."

        against_graph = self._subject.quantized and bool(self._subject.graphs)
        answers = {call.computes_graph for call in self._calls}
        return OutputCheck(
            name=self._name,
            sqnr=worst.to_model.sqnr,
            max_error=max(call.to_model.max_error for call in shown),
            required_sqnr=LEAST_QUANTIZED_SQNR if self._subject.quantized else worst.required_sqnr,
            passed=not problem,
            method=self._method,
            computes_graph=False if False in answers else None if None in answers else True,
            graph_sqnr=min(call.to_reference.sqnr for call in shown) if against_graph else None,
            agreement=agreement,
            problem=problem,
        )

    def _over_given_calls(self, sqnr: float) -> tuple[dict[str, float], str]:
        """The agreement with the model, and any problem that no single call shows."""
        if not self._given or not is_numeric(np.asarray(self._given[0][0])) or self._facts.random:
            return {}, ""
        expected, actual = zip(*self._given, strict=True)
        if _is_float(expected[0]):
            # Probabilities may rightly stay at 0 and 1.
            should_vary = self._lossy and self._facts.last_operator not in ("sigmoid", "_softmax")
            problem = loss.problem_over_inputs(expected, actual) if should_vary else ""
            return loss.in_users_terms(expected, actual, self._meaning), problem
        if not self._lossy:
            return {}, ""
        share, count = loss.equal_share(expected, actual, self._facts.last_operator in ("topk", "sort"))
        return {"rows": count, "same_values": share}, loss.problem_of_integers(share, count, sqnr)


def _is_float(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "fc"
