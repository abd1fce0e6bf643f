"""Each layer's result against the reference model's.

A target may store a result in any order of dimensions, as integers, and for several fused nodes at once. So a result is
dequantized as the record says, and compared with the reference's values from the same lines of the same modules, in the
arrangement that fits best.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .compare import EXACT_DB
from .layers import Instruction, Layer
from .precision import Precision

ReferenceValues = Mapping[str, Sequence[tuple[int, np.ndarray]]]
"""By module: the source line and the value of each of its nodes, for one call."""

_SAMPLES, _MOST_PERMUTED_DIMS = 256, 6
_HUGE = 1e18
_QUANTIZED_FLOOR_DB, _QUANTIZED_CEILING_DB, _QUANTIZED_DROP_DB = 5.0, 30.0, 12.0


@dataclass
class Error:
    signal: float = 0.0
    noise: float = 0.0

    def __add__(self, other: "Error") -> "Error":
        return Error(self.signal + other.signal, self.noise + other.noise)

    @property
    def sqnr(self) -> float:
        if self.noise == 0:
            return EXACT_DB
        ratio = self.signal / self.noise
        return min(max(10 * math.log10(ratio), -EXACT_DB), EXACT_DB - 1) if ratio > 0 else -EXACT_DB


def _error(want: np.ndarray, have: np.ndarray) -> Error:
    want, have = want.astype(np.float64), have.astype(np.float64)
    plain = np.abs(want) < _HUGE  # A mask's fill value would drown the rest.
    with np.errstate(all="ignore"):
        noise = float(np.square(want[plain] - have[plain]).sum())
    wrong = not math.isfinite(noise) or bool((np.abs(have[~plain]) < _HUGE).any())
    return Error(float(np.square(want[plain]).sum()), math.inf if wrong else noise)


def _real_values(result: np.ndarray, instruction: Instruction) -> np.ndarray | None:
    if result.dtype.kind == "f":
        return result.ravel()
    levels = next((node.levels for node in reversed(instruction.nodes) if node.levels), None)
    if levels is None or result.dtype.kind not in "iu" or result.itemsize != np.dtype(levels[2]).itemsize:
        return None
    # A target may shift signed levels to unsigned ones.
    zero_point = levels[1] + np.iinfo(result.dtype).min - np.iinfo(levels[2]).min
    return (result.ravel().astype(np.float32) - zero_point) * levels[0]


def _best_fit(have: np.ndarray, candidates: Sequence[np.ndarray]) -> Error:
    places = np.random.default_rng(0).integers(have.size, size=_SAMPLES)

    def arrangements(value: np.ndarray) -> list[np.ndarray]:
        value = value.squeeze()
        orders = itertools.permutations(range(value.ndim)) if value.ndim <= _MOST_PERMUTED_DIMS else [None]
        return [value.transpose(order) for order in orders]

    views = [view for value in candidates for view in arrangements(value)]
    scores = [_error(view.flat[places], have[places]).sqnr for view in views]
    # A sample of a sparse tensor can fit several arrangements equally.
    best = [view for view, score in zip(views, scores, strict=True) if score >= max(scores) - 1][:8]
    return max((_error(view.ravel(), have) for view in best), key=lambda error: error.sqnr)


def layer_error(layer: Layer, results: Mapping[int, Sequence[np.ndarray]], reference: ReferenceValues) -> Error | None:
    """Of the layer's last result that the reference has too."""
    for instruction in reversed(layer.instructions):
        found = results.get(instruction.index)
        have = _real_values(found[0], instruction) if found and found[0].size else None
        if have is None:
            continue
        candidates: dict[int, np.ndarray] = {}
        for node in instruction.nodes:
            values = reference.get(node.module, ())
            # The lines differ if the model's file has been edited since.
            same_line = [value for line, value in values if line == node.line] or [value for _, value in values]
            candidates |= {id(value): value for value in same_line if value.size == have.size}
        if candidates:
            return _best_fit(have, list(candidates.values()))
    return None


def first_divergence(sqnrs: Sequence[float | None], precision: Precision, min_sqnr: float | None) -> int | None:
    """Quantization noise builds up with depth, so in a quantized program it is a sudden drop that counts."""
    lowest = _QUANTIZED_CEILING_DB
    for position, sqnr in enumerate(sqnrs):
        if sqnr is None:
            continue
        usual = max(lowest - _QUANTIZED_DROP_DB, _QUANTIZED_FLOOR_DB) if precision.quantized else precision.least_sqnr
        if sqnr < (usual if min_sqnr is None else min_sqnr):
            return position
        lowest = min(lowest, sqnr)
    return None
