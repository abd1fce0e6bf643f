"""Turning each layer into the operator that runs it, with its weights packed."""

from typing import Any

import torch

from ...ir import Node, Replacement, Rewriter, Value, constant, rule
from ...ir.deferred import defer
from ...ir.folding import scale_outputs
from .integers import runs_on_integers
from .layer import LAYER, Activation, Layer
from .quantized import quantize_rows, quantized_by_row, quantized_operand
from .weight_layout import pack_dense, pack_depthwise


def _packed(layer: Layer, weights: torch.Tensor) -> Value:
    if layer.is_depthwise:
        return constant(pack_depthwise(weights))
    return constant(defer(pack_dense, weights, layer.groups, layer.window.dilation))


def _float_arguments(layer: Layer) -> dict[str, Any]:
    weights = layer.weights.float()
    if bool((layer.scales != 1).any()):
        weights = defer(scale_outputs, weights, layer.scales.float())
    return {
        "weight": _packed(layer, weights),
        "bias": constant(layer.bias.float()),
        "parameters": (layer.slope, layer.low, layer.high),
    }


def _integer_input(rewriter: Rewriter, source: Value) -> tuple[dict[str, Any], float]:
    """The arguments that give an integer layer its input, and the input's scale."""
    if static := quantized_operand(source):
        return {"input": static.levels, "zero_point": static.zero_point}, static.scale
    real = quantized_by_row(source)
    assert real is not None
    levels, rows = quantize_rows(rewriter, real)
    return {"input": levels, "rows": rows, "zero_point": 0}, 1.0


def _integer_arguments(rewriter: Rewriter, node: Node) -> dict[str, Any]:
    """The constants of the epilogue that native/ukernels/microkernels.h describes."""
    layer: Layer = node["layer"]
    arguments, input_scale = _integer_input(rewriter, node["input"])
    scales = layer.scales * input_scale
    bias = layer.bias

    residual_scale = 1.0
    if node["residual"] and (residual := quantized_operand(node["residual"])):
        arguments["residual"] = residual.levels
        residual_scale = residual.scale
        bias = bias - residual.scale * residual.zero_point

    low, high = layer.low, layer.high
    out_scale, out_offset = 1.0, 0.0
    if levels := layer.result:
        low, high = levels.bounds(low, high)
        out_scale, out_offset = 1 / levels.scale, float(levels.zero_point)
    if layer.activation is Activation.CLAMP:
        # A clamp commutes with the requantization, which can then join the other constants.
        scales = scales * out_scale
        bias = bias * out_scale + out_offset
        residual_scale *= out_scale
        out_scale, out_offset = 1.0, 0.0
    return arguments | {
        "weight": _packed(layer, layer.weights),
        "bias": constant(bias.float()),
        "parameters": (layer.slope, low, high, residual_scale, out_scale, out_offset),
        "scales": constant(scales.float()),
        "weight_sums": constant(layer.weights.sum((1, 2, 3), dtype=torch.int32)),
    }


@rule(LAYER.name)
def pack_layer(rewriter: Rewriter, node: Node) -> Replacement:
    layer: Layer = node["layer"]
    integer = runs_on_integers(node)
    arguments = {"input": node["input"], "residual": node["residual"], "activation": int(layer.activation)}
    arguments |= _integer_arguments(rewriter, node) if integer else _float_arguments(layer)
    if not layer.is_linear:
        arguments |= vars(layer.window) | {"groups": layer.groups}
    name = ("quantized_" if integer else "") + ("linear" if layer.is_linear else "conv2d")
    return rewriter.call(f"edgeling.{name}.default", node.output.type, **arguments)


RULES = (pack_layer,)
