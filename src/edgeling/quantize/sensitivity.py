"""How far quantization moves a model's outputs, and which layers are to blame."""

import bisect
import functools
import logging
import math
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Interpreter

from ..decibels import EXACT_DB, pooled_sqnr
from ..errors import ExportError
from .detections import comparable_rows
from .preparation import context_of, set_state
from .samples import Sample
from .selection import quantized_layers, select

log = logging.getLogger(__name__)

_FIRST_GROUPS = 10
_MOST_RANKED_SINGLY = 30  # A search among more layers than this takes fewer runs than there are layers.


class Run(Interpreter):
    """Runs a prepared module, or a graph selected from it, on flat samples."""

    def __init__(self, prepared: GraphModule, graph: Graph | None = None) -> None:
        super().__init__(prepared, graph=graph)
        self.extra_traceback = False
        set_state(prepared, context_of(prepared).state)

    @torch.no_grad()
    def __call__(self, sample: Sample) -> list[Any]:
        return _copies(self.run(*_copies(sample), enable_io_processing=False))


class _Float(Run):
    """Skips the observers."""

    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[0]


class _Rounded(Run):
    """Rounds each observed tensor as the converted graph will."""

    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        observer = self.fetch_attr(target)
        return observer.rounded(args[0]) if hasattr(observer, "rounded") else args[0]


def _copies(values: Any) -> list[Any]:
    """A model may write to its inputs, and may return its state."""
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in values]


class Comparison:
    """Simulates quantization on a few samples, against the float model."""

    def __init__(self, prepared: GraphModule, samples: list[Sample], output_names: list[str]) -> None:
        self.prepared, self.samples, self.output_names = prepared, samples, output_names
        self.expected = list(map(_Float(prepared), samples))
        self.layers = [node.name for node in quantized_layers(prepared, select(prepared))]
        self.layers += context_of(prepared).tables

    def sqnr(self, keep_float: Collection[str] = (), samples: int | None = None) -> dict[int, float]:
        """Decibels for each floating-point output, by its position."""
        actual = list(map(_Rounded(self.prepared, select(self.prepared, keep_float)), self.samples[:samples]))
        return sqnr_by_output(self.expected[:samples], actual, self.output_names)

    def worst(self, keep_float: Collection[str] = (), samples: int | None = None) -> float:
        return min(self.sqnr(keep_float, samples).values(), default=EXACT_DB)

    def rank(self, samples: int, keep_float: Collection[str] = ()) -> dict[str, float]:
        """The worst output's SQNR with each layer alone quantized, most harmful first."""
        layers = [layer for layer in self.layers if layer not in keep_float]
        log.info(f"Measuring the sensitivity of {len(layers)} layers")
        alone = {layer: self.worst(set(self.layers) - {layer}, samples) for layer in layers}
        return dict(sorted(alone.items(), key=lambda item: item[1]))

    def most_harmful(self, count: int, samples: int) -> dict[str, float]:
        """The head of `rank`, as far as a search finds it whose runs grow only with the logarithm of the layers.

        Neighbouring layers are measured as a group. The `count` most harmful groups are halved, again and again.
        """

        @functools.cache
        def alone(group: tuple[str, ...]) -> float:
            return self.worst(set(self.layers) - set(group), samples)

        size = math.ceil(len(self.layers) / _FIRST_GROUPS) if len(self.layers) > _MOST_RANKED_SINGLY else 1
        groups = [tuple(self.layers[start : start + size]) for start in range(0, len(self.layers), size)]
        while True:
            groups = sorted(groups, key=alone)[:count]
            if all(len(group) == 1 for group in groups):
                return {group[0]: alone(group) for group in groups}
            groups = [half for group in groups for half in (group[: len(group) // 2], group[len(group) // 2 :]) if half]

    def fewest_float_layers(self, min_sqnr: float, samples: int) -> list[str]:
        """Layers to keep in float so that every output reaches the figure.

        The most harmful are taken until it is reached. Then each that turns out not to be needed is given back.
        """
        if not self.sqnr(samples=1):
            raise ExportError(
                "min_sqnr needs a floating-point output to measure, and the model has none. Leave it out."
            )
        if self.worst() >= min_sqnr:
            return []
        order = list(self.rank(samples))

        def suffices(count: int) -> bool:
            return self.worst(order[:count]) >= min_sqnr

        count = bisect.bisect_left(range(len(order) + 1), True, lo=1, key=suffices)  # The least that does.
        if count > len(order):
            raise ExportError(
                f"the outputs cannot reach {min_sqnr:g} dB: with every layer in float they have "
                f"{self.worst(order):.1f} dB. Ask for less."
            )
        kept = order[:count]
        for layer in reversed(order[: count - 1]):
            rest = [other for other in kept if other != layer]
            if self.worst(rest) >= min_sqnr:
                kept = rest
        return kept


def sqnr_by_output(expected: list[list[Any]], actual: list[list[Any]], names: Sequence[str]) -> dict[int, float]:
    """From the flat outputs of some calls: each floating-point one's SQNR over all of the calls, by its position."""
    figures = {}
    for index, first in enumerate(expected[0]):
        if isinstance(first, torch.Tensor) and first.is_floating_point():
            pairs = (comparable_rows(names, want, have, index) for want, have in zip(expected, actual, strict=True))
            figures[index] = pooled_sqnr(_comparable(want, have) for want, have in pairs)
    return figures


def _comparable(expected: torch.Tensor, actual: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Where the data decides a size, a call may differ in it. That call counts as lost, but the others count."""
    return expected, actual if actual.shape == expected.shape else torch.zeros_like(expected)
