"""`--check` for a quantized language model.

Rounding the weights shifts all of a token's logits alike, which changes no probability but can drown their SQNR. So the
logits are compared with the quantized graph's, and only the probabilities with the float model's.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ..compiler import Program
from ..frontend import evaluate
from ..models.language.decoder import Decoder
from ..models.sources import Source
from ..runtime import load
from .compare import LEAST_QUANTIZED_SQNR, Agreement, compare
from .eager import to_torch
from .tolerances import is_quantized

# Both sides round each layer's input to 8 bits, and a few values the other way, which later layers amplify.
_LEAST_SQNR_OF_LOGITS = 25.0


def check_language_model(
    source: Source, program: Program, samples: Sequence[Sequence[Any]], threads: int | None
) -> list[Agreement] | None:
    """None for any other program."""
    graph = program.captured["forward"]
    if not (isinstance(source.model, Decoder) and is_quantized(graph)):
        return None
    calls = [to_torch(sample, source.example()) for sample in samples]
    with load(program.buffer, threads=threads) as loaded:
        actual = [loaded(*call) for call in calls]
    state: dict[Any, torch.Tensor] = {}
    intended = [evaluate(graph, call, state)[0] for call in calls]
    in_float = [source.model(*call).log_softmax(-1) for call in calls]
    return [
        compare("logits, both quantized", intended, actual, _LEAST_SQNR_OF_LOGITS, False),
        compare("log-probabilities", in_float, [each.log_softmax(-1) for each in actual], LEAST_QUANTIZED_SQNR, False),
    ]
