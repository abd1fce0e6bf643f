"""How far quantization moves a model's outputs, and which layers are to blame."""

import bisect
import logging
import math
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Interpreter

from ..errors import ExportError
from .preparation import context_of, set_state
from .samples import Sample
from .selection import quantized_layers, select

log = logging.getLogger(__name__)
EXACT_DB = 200.0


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
    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[0]


class _Rounded(Run):
    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        observer = self.fetch_attr(target)
        return observer.rounded(args[0]) if hasattr(observer, "rounded") else args[0]


def _copies(values: Any) -> list[Any]:
    """A model may write to its inputs, and may return its state."""
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in values]


class Comparison:
    """Simulates quantization on a few samples, against the float model."""

    def __init__(self, prepared: GraphModule, samples: list[Sample]) -> None:
        self.prepared, self.samples = prepared, samples
        self.expected = list(map(_Float(prepared), samples))
        self.layers = [node.name for node in quantized_layers(prepared, select(prepared))]

    def sqnr(self, keep_float: Collection[str] = (), samples: int | None = None) -> dict[int, float]:
        """Decibels for each floating-point output, by its position."""
        actual = list(map(_Rounded(self.prepared, select(self.prepared, keep_float)), self.samples[:samples]))
        return {
            index: decibels([(e[index], a[index]) for e, a in zip(self.expected, actual, strict=False)])
            for index, first in enumerate(self.expected[0])
            if isinstance(first, torch.Tensor) and first.is_floating_point()
        }

    def worst(self, keep_float: Collection[str] = (), samples: int | None = None) -> float:
        return min(self.sqnr(keep_float, samples).values(), default=EXACT_DB)

    def rank(self, samples: int, keep_float: Collection[str] = ()) -> dict[str, float]:
        """The worst output's SQNR with each layer alone quantized, most harmful first."""
        layers = [layer for layer in self.layers if layer not in keep_float]
        log.info(f"Measuring the sensitivity of {len(layers)} layers")
        alone = {layer: self.worst(set(self.layers) - {layer}, samples) for layer in layers}
        return dict(sorted(alone.items(), key=lambda item: item[1]))

    def fewest_float_layers(self, min_sqnr: float, samples: int) -> list[str]:
        """The shortest run of the most sensitive layers that reaches the figure, less those that it can spare."""
        if not self.sqnr(samples=1):
            raise ExportError(
                "min_sqnr needs a floating-point output to measure, and the model has none. Leave it out."
            )
        if self.worst() >= min_sqnr:
            return []
        order = list(self.rank(samples))
        count = bisect.bisect_left(range(len(order) + 1), True, lo=1, key=lambda n: self.worst(order[:n]) >= min_sqnr)
        if count > len(order):
            raise ExportError(
                f"the outputs cannot reach {min_sqnr:g} dB: with every layer in float they have "
                f"{self.worst(order):.1f} dB. Ask for less."
            )
        kept = order[:count]
        for layer in reversed(order[: count - 1]):
            if self.worst(rest := [other for other in kept if other != layer]) >= min_sqnr:
                kept = rest
        return kept


def decibels(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> float:
    signal = noise = 0.0
    for expected, actual in pairs:
        if expected.shape != actual.shape:  # Its size depends on the data.
            actual = torch.zeros_like(expected)
        counted = expected.abs() < 1e18  # A mask's fill value would drown the rest.
        signal += float(expected[counted].double().square().sum())
        noise += float((expected[counted].double() - actual[counted]).square().sum())
    if noise == 0:
        return EXACT_DB
    return min(10 * math.log10(signal / noise), EXACT_DB) if signal and math.isfinite(noise) else -EXACT_DB
