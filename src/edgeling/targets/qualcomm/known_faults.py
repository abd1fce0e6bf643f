"""Convolutions that Qualcomm's compiler accepts, and for which its simulator then gives wrong answers.

benchmarks/qualcomm_sweep.py looks for more. Run it for each new version of the compiler.
"""

import operator
from collections.abc import Sequence

from .tensors import require


def _refuse(condition: bool, kind: str) -> None:
    require(not condition, f"Qualcomm's kernels give wrong answers for {kind}")


def require_trusted_channels(outputs: int, inputs_per_group: int, strides: Sequence[int]) -> None:
    _refuse(outputs == inputs_per_group == 1 and max(strides) > 2, "a single channel with a stride above 2")


def require_trusted_convolution(
    weight: Sequence[int], strides: Sequence[int], padding: Sequence[int], dilations: Sequence[int]
) -> None:
    spans = [(size - 1) * step + 1 for size, step in zip(weight[2:], dilations, strict=True)]
    _refuse(any(map(operator.ge, padding, spans)), "padding that is as wide as the kernel")
    require_trusted_channels(weight[0], weight[1], strides)


def require_trusted_transposition(groups: int, padding: Sequence[int], output_padding: Sequence[int]) -> None:
    _refuse(groups > 1, "grouped transposed convolutions")
    _refuse(any(map(operator.gt, output_padding, padding)), "more output padding than padding")
