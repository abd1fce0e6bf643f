"""How much a quantized or 16-bit program has lost against the float model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from ...decibels import HUGE, Powers, powers, widened
from ..compare import FEW, LEAST_QUANTIZED_SQNR
from .subject import Subject

LEAST_SQNR_WITHOUT_OFFSET = 6.0
"""An offset is easy to get right, and tells nothing. At this figure, the errors are half as large as what varies."""
_LEAST_EQUAL_SHARE = 0.5
_LEAST_KEPT_VARIATION = 0.1  # Of the power with which the model's output varies from input to input.
_EMBEDDING_NAMES = ("embed", "hidden_state", "pooler_output")


class Meaning(Enum):
    UNKNOWN = 0
    CLASSES = 1
    TOKENS = 2
    EMBEDDING = 3


def meaning_of(subject: Subject, method: str, result: int) -> Meaning:
    """From the file's metadata, and from the output's name and shape."""
    ports = subject.summary.method(method)
    if result >= len(ports.outputs) or "float" not in ports.outputs[result].dtype or not ports.outputs[result].shape:
        return Meaning.UNKNOWN
    output = ports.outputs[result]
    rank, width = len(output.shape or ()), (output.shape or [0])[-1]
    if subject.predicts_tokens(method):
        return Meaning.TOKENS
    if any(word in output.name for word in _EMBEDDING_NAMES):
        return Meaning.EMBEDDING
    labelled = width == len(subject.summary.metadata.get("labels", ())) or "logits" in output.name
    of_an_image = len(ports.outputs) == len(ports.inputs) == 1 and len(ports.inputs[0].shape or ()) == 4
    is_scores = (labelled and rank <= 3) or (of_an_image and rank == 2)
    return Meaning.CLASSES if is_scores and width != 1 else Meaning.UNKNOWN


def as_judged(values: Any, meaning: Meaning) -> Any:
    """Logits become log-probabilities: rounded weights shift all of a token's alike, which changes no probability."""
    return _log_probabilities(widened(values)) if meaning is Meaning.TOKENS and np.size(values) else values


@dataclass(frozen=True)
class Loss:
    """Of one float output in one call."""

    plain: Powers
    without_offset: Powers

    @staticmethod
    def of(expected: Any, actual: Any, meaning: Meaning) -> "Loss":
        want, have = widened(as_judged(expected, meaning)), widened(as_judged(actual, meaning))
        plain = powers(want, have)
        counted = want[np.abs(want) < HUGE]
        if counted.size < FEW or (counted == counted[0]).all() or want.shape != have.shape:
            return Loss(plain, plain)
        if meaning is Meaning.TOKENS:
            return Loss(plain, powers(_centred(want), _centred(have)))
        return Loss(plain, Powers(float(np.square(np.abs(counted - counted.mean())).sum()), plain.noise))

    def with_signal(self, power: float) -> "Loss":
        """Judged against a signal of at least this power."""
        return Loss(*(Powers(max(each.signal, power), each.noise) for each in (self.plain, self.without_offset)))

    @property
    def problem(self) -> str:
        if self.plain.sqnr < LEAST_QUANTIZED_SQNR:
            return f"{self.plain.sqnr:.1f} dB against the float model, and it needs {LEAST_QUANTIZED_SQNR:.0f} dB"
        if self.without_offset.sqnr < LEAST_SQNR_WITHOUT_OFFSET:
            return (
                f"{self.without_offset.sqnr:.1f} dB against the float model once its offset is taken out, and it needs "
                f"{LEAST_SQNR_WITHOUT_OFFSET:.0f} dB"
            )
        return ""


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(-1, keepdims=True, where=np.abs(values) < HUGE)


def _log_probabilities(logits: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        shifted = logits - logits.max(-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def problem_over_inputs(expected: Sequence[Any], actual: Sequence[Any]) -> str:
    """What only several calls show: that an output no longer follows its input, as when each element has an offset."""
    if len(expected) < 2 or len({np.shape(values) for values in (*expected, *actual)}) > 1:
        return ""
    want, have = widened(np.stack(expected)), widened(np.stack(actual))
    counted = (np.abs(want) < HUGE).all(0) & (np.abs(have) < HUGE).all(0)
    wanted, kept = (float(values[:, counted].var(0).sum()) for values in (want, have))
    rounding = float(np.square(np.abs(want[:, counted]) * np.finfo(np.float32).eps * 100).mean(0).sum())
    # A few values can agree by chance, and so leave the quantized output the same.
    if want.size >= FEW and wanted > rounding and kept < _LEAST_KEPT_VARIATION * wanted:
        return "it hardly changes from input to input, and the float model's output does"
    return ""


def equal_share(expected: Sequence[Any], actual: Sequence[Any], in_any_order: bool) -> tuple[float, int]:
    """Of integers or booleans over several calls: the share that is the same, and their number."""
    equal = total = 0
    for want, have in zip(map(np.asarray, expected), map(np.asarray, actual), strict=True):
        if want.shape == have.shape:
            equal += int(np.isin(want, have).sum() if in_any_order else (want == have).sum())
            total += want.size
    return (equal / total if total else 1.0), total


def problem_of_integers(share: float, count: int, sqnr: float) -> str:
    """They may be classes, which must mostly stay, or amounts such as pixels, which must stay close."""
    if count >= FEW and share < _LEAST_EQUAL_SHARE and sqnr < LEAST_QUANTIZED_SQNR:
        return f"only {share:.0%} of its values are the float model's"
    return ""


def in_users_terms(expected: Sequence[Any], actual: Sequence[Any], meaning: Meaning) -> dict[str, float]:
    """Over several calls. Each row along the last dimension is one prediction or one vector."""
    pairs = [(want, have) for want, have in zip(expected, actual, strict=True) if np.shape(want) == np.shape(have)]
    if meaning is Meaning.UNKNOWN or not any(np.size(want) for want, _ in pairs):
        return {}
    rows = [
        [widened(values).reshape(-1, np.shape(values)[-1]) for values in pair] for pair in pairs if np.size(pair[0])
    ]
    if meaning is Meaning.EMBEDDING:
        cosines = np.concatenate([_cosines(want, have) for want, have in rows])
        return _finite({"rows": len(cosines), "mean_cosine": cosines.mean(), "least_cosine": cosines.min()})
    same = np.concatenate([want.argmax(-1) == have.argmax(-1) for want, have in rows])
    if meaning is Meaning.CLASSES:
        return {"rows": len(same), "same_top1": float(same.mean())}
    moved = np.concatenate([_moved_probability(want, have) for want, have in rows])
    return _finite({"rows": len(same), "same_next_token": same.mean(), "moved_probability": moved.mean()})


def _finite(figures: dict[str, Any]) -> dict[str, float]:
    """Nothing, if the outputs held NaN."""
    if not all(map(math.isfinite, figures.values())):
        return {}
    return {name: value if isinstance(value, int) else float(value) for name, value in figures.items()}


def _cosines(want: np.ndarray, have: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(want, axis=-1) * np.linalg.norm(have, axis=-1)
    with np.errstate(all="ignore"):
        return np.where(lengths == 0, (want == have).all(-1), (want * have).sum(-1) / lengths)


def _moved_probability(want: np.ndarray, have: np.ndarray) -> np.ndarray:
    """The total variation distance: how much of the probability has gone to other tokens."""
    return np.abs(np.exp(_log_probabilities(want)) - np.exp(_log_probabilities(have))).sum(-1) / 2
