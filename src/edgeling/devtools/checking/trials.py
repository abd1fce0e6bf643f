"""Which calls the check makes. They come in series, each of which starts from the program's initial state."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from .graph_facts import has_state
from .inputs import blank_inputs, is_constant, resized, varied, with_small_integers
from .sizes import SizeChoice
from .subject import Subject, Trial

Series = list[Trial]

_VARIATIONS = 2
_CALLS_WITH_STATE = 8


@dataclass
class Plan:
    choices: list[list[Series]] = field(default_factory=list)
    """Of each inner list, the first series that the model accepts is used."""
    notes: list[str] = field(default_factory=list)


def variations(subject: Subject, trial: Trial) -> Series:
    graph = subject.graphs.get(trial.method)
    return [
        Trial(trial.method, varied(trial.inputs, graph, turn), f"variation {turn + 1} of {trial.label}")
        for turn in range(_VARIATIONS)
    ]


def differs(trial: Trial, other: Trial) -> bool:
    pairs = zip(trial.inputs, other.inputs, strict=True)
    return any(isinstance(a, torch.Tensor) and a is not b for a, b in pairs)


def make_plan(subject: Subject, given: Mapping[str, Series]) -> Plan:
    plan, typical = Plan(), []
    for method in subject.outline.methods:
        if not subject.has_model(method):
            plan.notes.append(f"Not tried: the method {method}, which the model does not have.")
        elif method in given or method in subject.graphs:
            series = _first_series(subject, method, given.get(method, []))
            plan.choices.append([series])
            # Of all the calls, the first in which the most inputs say something.
            typical.append(min(series, key=lambda trial: sum(map(is_constant, trial.inputs))))
            _add_other_sizes(plan, subject, typical[-1])
        else:
            plan.notes.append(f"Not tried: the method {method}. Give cases for it.")
    if len(typical) > 1 and subject.stateful:
        in_turn = [replace(trial, label="a call among those of other methods", given=False) for trial in typical]
        plan.choices.append([in_turn * 2])
    return plan


def _first_series(subject: Subject, method: str, given: Sequence[Trial]) -> Series:
    """It starts with the calls that a bundle holds, so that the check vouches for those."""
    series = list(given) or [Trial(method, blank_inputs(subject.graphs[method]), "an input of zeros")]
    if len(series) <= _VARIATIONS or all(is_constant(value) for trial in series for value in trial.inputs):
        series += variations(subject, series[0])
    if method in subject.graphs and has_state(subject.graphs[method]):
        again = itertools.islice(itertools.cycle(tuple(series)), max(_CALLS_WITH_STATE - len(series), 0))
        series += [Trial(method, trial.inputs, f"call {n} in a row") for n, trial in enumerate(again, len(series) + 1)]
    return series


def _add_other_sizes(plan: Plan, subject: Subject, typical: Trial) -> None:
    method = typical.method
    if method not in subject.graphs:
        if any(port.dynamic for port in subject.outline.method(method).inputs):
            plan.notes.append("Not tried: sizes other than those given. Check what `export` returned, and not a file.")
        return
    graph = subject.graphs[method]
    choice = SizeChoice(graph, typical.inputs)
    plan.notes += choice.notes
    calls = 2 if has_state(graph) else 1
    for sizes in choice.chosen:
        inputs = resized(typical.inputs, graph, sizes)
        versions = (inputs, with_small_integers(inputs, min(sizes.values())))
        label, doubtful = choice.describe(sizes), choice.parts_twins(sizes)
        plan.choices.append([[Trial(method, version, label, doubtful=doubtful)] * calls for version in versions])
