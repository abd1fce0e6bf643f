"""Exporting and running samples, many to a program."""

import contextlib
import io
import itertools
import re
import warnings
from dataclasses import dataclass, field

import torch

import edgeling

from .judge import fault

_BATCH = 100


@dataclass
class Outcome:
    passed: int = 0
    undefined: int = 0
    """Eager PyTorch itself raises."""
    refused: dict[str, int] = field(default_factory=dict)
    """How many samples export turned down, by reason."""
    failures: list[str] = field(default_factory=list)
    """Wrong answers, crashes, and errors from the runtime."""


class _Call(torch.nn.Module):
    def __init__(self, sample):
        super().__init__()
        self.sample = sample

    def forward(self, tensors):
        return self.sample.call(tensors)


class _Batch(torch.nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.calls = torch.nn.ModuleList(map(_Call, samples))

    def forward(self, inputs, unused):
        """The results are PyTorch tensors only if an input is, and some operators take none."""
        return [call(tensors) for call, tensors in zip(self.calls, inputs, strict=True)]


def _inputs(samples):
    return [sample.copies() for sample in samples], torch.zeros(1)


def _reason(error):
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return re.sub(r"\b\d+\b", "N", lines[min(1, len(lines) - 1)])[:120]


def _halves(pairs):
    """A sample is refused in all its dtypes as a rule, so they stay together for as long as they can."""
    groups = [
        list(group) for _, group in itertools.groupby(pairs, lambda pair: (pair[0].info.full_name, pair[0].number))
    ]
    middle = sum(map(len, groups[: len(groups) // 2])) or len(pairs) // 2
    return pairs[:middle], pairs[middle:]


def _blames_every_call(error, count):
    """A refusal lists some of the places of an unsupported operator, and counts the rest."""
    first = re.split(r"\n  (?! )", str(error))[1:2]
    shown = {name for text in first for name in re.findall(r"in (calls\.\d+)", text)}
    more = [int(number) for text in first for number in re.findall(r"in (\d+) more places", text)]
    return len(shown) + sum(more) == count


def _run_batch(pairs, target, outcome):
    samples = [sample for sample, _ in pairs]
    program = None
    try:
        program = edgeling.export(_Batch(samples).eval(), _inputs(samples), target=target)
        with edgeling.load(program.buffer, threads=1) as model:
            results = model(*_inputs(samples))
    except Exception as error:
        refused = program is None and isinstance(error, edgeling.ExportError)
        if refused and (len(pairs) == 1 or _blames_every_call(error, len(pairs))):
            outcome.refused[_reason(error)] = outcome.refused.get(_reason(error), 0) + len(pairs)
        elif len(pairs) == 1:
            outcome.failures.append(f"{samples[0]}: {type(error).__name__}: {error}")
        else:
            for half in _halves(pairs):
                _run_batch(half, target, outcome)
        return
    for (sample, expected), result in zip(pairs, results, strict=True):
        if problem := fault(sample, result, expected):
            outcome.failures.append(f"{sample}: {problem}")
        else:
            outcome.passed += 1


def run_samples(samples, target):
    outcome, pairs = Outcome(), []
    # PyTorch prints each graph that it fails to trace.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()), torch.no_grad():
        for sample in samples:
            try:
                pairs.append((sample, sample.call(sample.copies())))
            except (RuntimeError, IndexError, ValueError, TypeError):
                outcome.undefined += 1
        for start in range(0, len(pairs), _BATCH):
            _run_batch(pairs[start : start + _BATCH], target, outcome)
    return outcome
