"""Putting the group-wise operators in the place of products and lookups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...errors import ExportError
from ...ir import Node, Replacement, Rewriter, Rule, TensorType, Value, constant, rule
from ...ops import DType
from . import blocks, references
from .matrices import EMBEDDING, Matrix, Use, use_of

_ADD = "aten.add.Tensor"


@dataclass(frozen=True)
class Packed:
    blocks: Value
    factors: Value
    center: Value | None
    """[1][depth]: what was taken from the weights of every column."""

    @staticmethod
    def of(matrix: Matrix, bits: int) -> Packed:
        name, center = matrix.names[0], matrix.center()
        shift = 0.0 if center is None else center
        if not bool((factors := matrix.factors(shift)).isfinite().all()):
            raise ExportError(
                f"the weights of '{name}' hold NaN or infinity. Repair them, or keep that layer in float."
            )
        packed = constant(blocks.pack(matrix.weights, shift, factors, bits), name)
        return Packed(packed, constant(factors), None if center is None else constant(center[None]))


def _look_up(rewriter: Rewriter, use: Use, packed: Packed, result: TensorType) -> Value:
    rows = rewriter.call(references.EMBEDDING, result, packed.blocks, packed.factors, len(use.weights), use.input)
    if packed.center is None:
        return rows
    return rewriter.call(_ADD, result, rows, rewriter.view(packed.center, result.shape[-1:]))


def _multiply(rewriter: Rewriter, use: Use, packed: Packed, result: TensorType) -> Value:
    rows, columns = rewriter.cast(use.input, DType.float32), len(use.weights)
    bias = use.bias and rewriter.view(rewriter.cast(use.bias, DType.float32), (columns,))
    sums = rewriter.call(references.LINEAR, result, rows, None, packed.blocks, packed.factors, bias, columns)
    if packed.center is None:
        return sums
    shared = rewriter.call(
        "aten.linear.default", TensorType(DType.float32, (*result.shape[:-1], 1)), rows, packed.center
    )
    return rewriter.call(_ADD, result, sums, shared)


def replacing_rule(matrices: dict[Any, Packed]) -> Rule:
    """The keys are those of `Use`."""

    @rule()
    def replace(rewriter: Rewriter, node: Node) -> Replacement:
        if (use := use_of(node)) is None or use.key not in matrices:
            return None
        build = _look_up if node.operator.name == EMBEDDING else _multiply
        real = build(rewriter, use, matrices[use.key], TensorType(DType.float32, node.output.shape))
        return rewriter.cast(real, node.output.dtype)

    return replace
