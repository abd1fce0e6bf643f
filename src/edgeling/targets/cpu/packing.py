"""Turning each layer into the operator that runs it, with its weights packed."""

from typing import Any

import torch

from ...ir import Node, Replacement, Rewriter, TensorType, Value, constant, rule
from ...ops import DType
from .integers import runs_on_integers
from .layer import LAYER, Activation, Layer
from .quantized import quantized_by_row, quantized_operand
from .weight_layout import pack_dense, pack_depthwise


def _packed(layer: Layer, weights: torch.Tensor) -> Value:
    dense = not layer.is_depthwise
    return constant(pack_dense(weights, layer.groups, layer.window.dilation) if dense else pack_depthwise(weights))


def _float_arguments(layer: Layer) -> dict[str, Any]:
    weights = layer.weights.float()
    if bool((layer.scales != 1).any()):
        weights = weights * layer.scales.float().reshape(-1, 1, 1, 1)
    return {
        "weight": _packed(layer, weights),
        "bias": constant(layer.bias.float()),
        "parameters": (layer.slope, layer.low, layer.high),
    }


def _integer_arguments(rewriter: Rewriter, node: Node) -> dict[str, Any]:
    """The constants of the epilogue that native/ukernels/microkernels.h describes."""
    layer: Layer = node["layer"]
    arguments: dict[str, Any] = {"zero_point": 0}
    if source := quantized_operand(node["input"]):
        arguments["input"], scale, arguments["zero_point"] = source
    elif real := quantized_by_row(node["input"]):
        types = (TensorType(DType.uint8, real.shape), TensorType(DType.float32, (*real.shape[:-1], 2)))
        scale = 1.0
        arguments["input"], arguments["rows"] = rewriter.add(
            "edgeling.quantize_rows.default", types, {"input": real}
        ).outputs
    scales, bias, residual_scale = layer.scales * scale, layer.bias, 1.0
    if residual := node["residual"] and quantized_operand(node["residual"]):
        arguments["residual"], residual_scale, zero_point = residual
        bias = bias - residual_scale * zero_point

    low, high, out_scale, out_offset = layer.low, layer.high, 1.0, 0.0
    if levels := layer.result:
        (low, high), out_scale, out_offset = levels.bounds(low, high), 1 / levels.scale, float(levels.zero_point)
    if layer.activation is Activation.CLAMP:  # which commutes with the requantization
        scales, bias, residual_scale = scales * out_scale, bias * out_scale + out_offset, residual_scale * out_scale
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
