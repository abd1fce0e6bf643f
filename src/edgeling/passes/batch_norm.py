"""Folding batch norm into the weights of the layer before it."""

import torch

from ..ir import Node, Replacement, Rewriter, Value, rule


def _wide(value: Value | None, default: float) -> torch.Tensor:
    return torch.tensor(default) if value is None or value.data is None else value.data.double()


def _scale_outputs(layer: Node, weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    if not layer.arguments.get("transposed"):
        return weight * scale.reshape(-1, *[1] * (weight.dim() - 1))
    groups = layer["groups"]  # the weight is [groups * inputs][outputs of one group]...
    by_group = weight.unflatten(0, (groups, -1))
    return (by_group * scale.reshape(groups, 1, -1, *[1] * (weight.dim() - 2))).flatten(0, 1)


@rule("aten._native_batch_norm_legit_no_training.default")
def fold_batch_norm(rewriter: Rewriter, node: Node) -> Replacement:
    source = node["input"]
    layer = source.produced_by("aten.convolution.default", "aten.linear.default")
    if layer is None or not rewriter.has_one_use(source) or any(map(rewriter.is_used, node.outputs[1:])):
        return None
    weight, bias = layer["weight"], layer["bias"]
    if layer.operator.name == "aten.linear.default" and (source.rank != 2 or weight.rank != 2):
        return None
    if any(value is not None and value.data is None for value in (weight, bias, *node.inputs[1:])):
        return None
    scale = _wide(node["weight"], 1.0) / (_wide(node["running_var"], 1.0) + node["eps"]).sqrt()
    shift = (_wide(bias, 0.0) - _wide(node["running_mean"], 0.0)) * scale + _wide(node["bias"], 0.0)
    dtype = weight.data.dtype
    scaled = _scale_outputs(layer, weight.data, scale.to(torch.promote_types(dtype, torch.float32))).to(dtype)
    if not (scaled.isfinite().all() and shift.to(dtype).isfinite().all()):
        return None
    folded = {"weight": rewriter.constant(scaled, weight.name), "bias": rewriter.constant(shift.to(dtype))}
    return rewriter.add(layer.operator, [node.output.type], layer.arguments | folded).output, None, None
