"""Fusing scales, biases, residual sums and activations into the layer before them."""

from dataclasses import replace
from typing import Any

import torch

from ...ir import Node, Replacement, Rewriter, Value, rule
from ...passes.nodes import (
    ADD,
    CLAMPS,
    DIV,
    MUL,
    VIEW,
    are_floats,
    clamp_bounds,
    first_input,
    number,
    producer_behind,
    rebuild,
)
from .layer import LAYER, Activation, Layer

_ACTIVATIONS = {
    "aten.leaky_relu.default": Activation.LEAKY_RELU,
    "aten.hardswish.default": Activation.HARDSWISH,
    "aten.hardsigmoid.default": Activation.HARDSIGMOID,
    "aten.silu.default": Activation.SILU,
    "aten.sigmoid.default": Activation.SIGMOID,
    "aten.tanh.default": Activation.TANH,
    "aten.gelu.default": Activation.GELU,
}


def activation_of(node: Node) -> Activation | None:
    """Clamps aside."""
    return Activation.GELU_TANH if node.arguments.get("approximate") == "tanh" else _ACTIVATIONS.get(node.operator.name)


def _open_layer(rewriter: Rewriter, value: Any, result: Value) -> Node | None:
    """The layer that gives this value, if it has no activation yet and only the maker of `result` needs it."""
    if not isinstance(value, Value) or value.type != result.type:
        return None
    node, _ = producer_behind(rewriter, value, [VIEW])
    return node if node and node.operator is LAYER and not node["layer"].is_activated else None


def _by_column(operand: Any, node: Node, result: Value) -> torch.Tensor | None:
    """A finite constant that broadcasts over the layer's columns alone."""
    if (single := number(operand)) is not None:
        return torch.tensor(single, dtype=torch.float64)
    if not isinstance(operand, Value) or operand.data is None or not bool(operand.data.isfinite().all()):
        return None
    long = [dim - operand.rank for dim, size in enumerate(operand.shape) if size != 1]
    columns = (node.output.shape[-1], *[1] * (-1 - long[0])) if len(long) == 1 else None
    return operand.data.double().flatten() if columns and result.shape[long[0] :] == columns else None


def _operand_orders(node: Node) -> list[tuple[Any, Any]]:
    given = (node["self"], node["other"])
    return [given, given[::-1]] if node.operator.name in ADD + MUL else [given]


@rule(*MUL, *DIV)
def fold_scale(rewriter: Rewriter, node: Node) -> Replacement:
    for source, other in _operand_orders(node):
        found = _open_layer(rewriter, source, node.output)
        if found and found["residual"] is None and (factor := _by_column(other, found, node.output)) is not None:
            factor = factor if node.operator.name in MUL else 1 / factor
            layer: Layer = found["layer"]
            if bool(factor.isfinite().all()):
                layer = replace(layer, scales=layer.scales * factor, bias=layer.bias * factor)
                return rewriter.view(rebuild(rewriter, found, layer=layer), node.output.shape)
    return None


@rule(*ADD)
def fuse_sum(rewriter: Rewriter, node: Node) -> Replacement:
    for source, other in _operand_orders(node) if node["alpha"] == 1 else ():
        if (found := _open_layer(rewriter, source, node.output)) is None:
            continue
        if (shift := _by_column(other, found, node.output)) is not None:
            fused = rebuild(rewriter, found, layer=replace(found["layer"], bias=found["layer"].bias + shift))
        elif found["residual"] is None and isinstance(other, Value) and other.type == source.type:
            fused = rebuild(rewriter, found, residual=rewriter.view(other, found.output.shape))
        else:
            continue
        return rewriter.view(fused, node.output.shape)
    return None


@rule(*CLAMPS, *_ACTIVATIONS)
def fuse_activation(rewriter: Rewriter, node: Node) -> Replacement:
    found, move = producer_behind(rewriter, first_input(node))
    if found is None or found.operator is not LAYER or found["layer"].is_activated or not are_floats(node.output):
        return None
    if node.operator.name in CLAMPS:
        bounds = clamp_bounds(node)
        layer = bounds and replace(found["layer"], low=bounds[0], high=bounds[1])
    else:
        slope = number(node.arguments.get("negative_slope", 0))
        layer = slope is not None and replace(found["layer"], activation=activation_of(node), slope=slope)
    return move(rebuild(rewriter, found, layer=layer)) if layer else None


RULES = (fold_scale, fuse_sum, fuse_activation)
