"""Layer norm and RMS norm as one operator over rows."""

import math

import torch

from ...ir import Node, Replacement, Rewriter, Value, rule
from ...passes.nodes import ADD, MUL, are_floats, number, rebuild

NORMALIZE = "edgeling.normalize.default"


def _normalize(rewriter: Rewriter, node: Node, epsilon: float, centered: bool) -> Value | None:
    source, count = node["input"], len(node["normalized_shape"])
    if not are_floats(*node.inputs) or not isinstance(epsilon, float):
        return None
    rows = rewriter.view(source, (*source.shape[:-count], math.prod(source.shape[-count:])))
    result = rewriter.call(NORMALIZE, rows.type, rows, node["weight"], node.arguments.get("bias"), epsilon, centered)
    return rewriter.view(result, source.shape)


@rule("aten.native_layer_norm.default")
def fuse_layer_norm(rewriter: Rewriter, node: Node) -> Replacement:
    if any(map(rewriter.is_used, node.outputs[1:])):
        return None
    result = _normalize(rewriter, node, node["eps"], centered=True)
    return (result, None, None) if result else None


@rule("aten.rms_norm.default")
def fuse_rms_norm(rewriter: Rewriter, node: Node) -> Replacement:
    return _normalize(rewriter, node, torch.finfo().eps if node["eps"] is None else node["eps"], centered=False)


def _epsilon_of_inverse_rms(inverse: Value, source: Value) -> float | None:
    root = inverse.produced_by("aten.rsqrt.default")
    shifted = root and root["self"].produced_by(*ADD)
    mean = shifted and shifted["self"].produced_by("aten.mean.dim")
    square = mean and mean["self"].produced_by("aten.pow.Tensor_Scalar")
    if not (shifted and mean and square) or square["self"] is not source or square["exponent"] != 2:
        return None
    over_rows = mean["dim"] in ((-1,), (source.rank - 1,)) and mean["keepdim"] and mean.output.type == inverse.type
    return number(shifted["other"]) if over_rows and shifted["alpha"] == 1 else None


@rule(MUL[0])
def recognize_rms_norm(rewriter: Rewriter, node: Node) -> Replacement:
    """x * rsqrt(mean(x ** 2) + epsilon), as language models write it, and then the product with its weight."""
    for source, other in ((node["self"], node["other"]), (node["other"], node["self"])):
        if source.type != node.output.type or source.rank == 0 or not are_floats(source, other):
            continue
        if (epsilon := _epsilon_of_inverse_rms(other, source)) is not None:
            return rewriter.call(NORMALIZE, source.type, source, None, None, epsilon, False)
        norm = source.produced_by(NORMALIZE) if rewriter.has_one_use(source) else None
        if norm and norm["weight"] is None and norm["bias"] is None and other.shape == source.shape[-1:]:
            return rebuild(rewriter, norm, weight=other)
    return None


RULES = (fuse_layer_norm, fuse_rms_norm, recognize_rms_norm)
