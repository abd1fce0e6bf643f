"""Linear layers, convolutions and matrix products on int8."""

import math

import torch

from ...ir import Node, Replacement, Rewriter, TensorType, Value, constant, rule, upper_bound
from ...ops import DType
from ...passes.nodes import PERMUTE, VIEW, floats, rebuild
from ...passes.windows import Window
from .convolution import Convolution, restore, weight_order
from .levels import Operand, Result, factor_word, fuses, int8, read_constant, read_stored
from .weights import Weights, fit_weights

_LAYERS = ("aten.linear.default", "aten.convolution.default")
_LINEAR = "edgeling.int8_linear.default"
_MOST_PRODUCT_DEPTH = (2**31 - 1) // 255**2


def _read_weights(node: Node, source: Operand) -> Weights | None:
    stored, bias = read_stored(node["weight"]), node["bias"] and read_constant(node["bias"])
    if stored is None or (node["bias"] and (bias is None or bias.dim() > 1)) or stored.steps.dim() < 2:
        return None
    if "groups" in node.arguments:
        grouped, order, shape = weight_order(node)
        stored = stored.map(lambda tensor: tensor.reshape(grouped).permute(order).reshape(shape))
    return fit_weights(stored, bias, source)


def _layer(rewriter: Rewriter, node: Node, result: Result | None) -> Value | None:
    """Without a result's levels, the kernel gives its int32 sums, and they are scaled in float."""
    source = Operand.of(node["input"])
    if source is None or (weights := _read_weights(node, source)) is None:
        return None
    convolution = (
        Convolution.of(rewriter, node, source.levels, source.zero_point) if "groups" in node.arguments else None
    )
    groups, columns = node.arguments.get("groups", 1), len(weights.steps)
    if convolution is None or (convolution.window == Window() and groups == 1):
        name, arguments = "linear", weights.arguments(source, result, folded=True)
        arguments["weight"] = constant(arguments["weight"].data.flatten(1))
    elif groups == columns == node["input"].shape[1] > 1 and not node["transposed"]:
        name, arguments = "depthwise_conv2d", weights.arguments(source, result, folded=False) | vars(convolution.window)
        arguments["weight"] = constant(arguments["weight"].data[..., 0].permute(1, 2, 0))
    else:
        name = "transposed_conv2d" if node["transposed"] else "conv2d"
        arguments = weights.arguments(source, result, folded=not node["transposed"])
        arguments |= vars(convolution.window) | {"groups": groups}
    image, shape = (convolution.image, convolution.shape) if convolution else (source.levels, node.output.shape)
    type_ = TensorType(DType.int8 if result else DType.int32, shape)
    computed = rewriter.call(f"edgeling.int8_{name}.default", type_, image, **arguments)
    if result is None:
        computed = rewriter.call("aten.mul.Tensor", floats(shape), computed, constant(weights.units.float()))
    return restore(rewriter, node, computed) if convolution else computed


@rule(*_LAYERS)
def leave_sums(rewriter: Rewriter, node: Node) -> Replacement:
    """A quantized layer whose result stays in float."""
    return _layer(rewriter, node, None) if 0 not in node.output.shape else None


@fuses("aten.bmm.default", "aten.mm.default")
def multiply_levels(rewriter: Rewriter, node: Node, result: Result) -> Value | None:
    a, b = Operand.of(node["self"]), Operand.of(node["mat2"])
    if not a or not b or upper_bound(a.levels.shape[-1]) > _MOST_PRODUCT_DEPTH:
        return None
    batch = (1,) * (3 - node.output.rank)
    left, right = (rewriter.view(each.levels, batch + each.levels.shape) for each in (a, b))
    operands = (left, rewriter.permute(right, (0, 2, 1)), a.zero_point, b.zero_point)
    factor = factor_word(a.scale * b.scale / result.scale)
    product = rewriter.call(
        "edgeling.int8_matmul.default", int8(batch + node.output.shape), *operands, factor, **result.arguments
    )
    return rewriter.view(product, node.output.shape)


@rule(_LINEAR)
def read_in_place(rewriter: Rewriter, node: Node) -> Replacement:
    """A flattened image stays NHWC, and the weights are reordered instead."""
    view, weight = node["input"].produced_by(VIEW), node["weight"].data
    move = view and view["self"].produced_by(PERMUTE)
    if not move or not rewriter.has_one_use(node["input"]) or not rewriter.has_one_use(move.output):
        return None
    shape, dims = move.output.shape, move["dims"]
    kept = next((n for n in range(len(shape)) if math.prod(shape[n:]) == weight.shape[1]), None)
    if kept is None or dims[:kept] != tuple(range(kept)) or not all(isinstance(size, int) for size in shape[kept:]):
        return None
    order = [1 + dims.index(dim) - kept for dim in range(kept, len(shape))]
    reordered = torch.permute(weight.reshape(-1, *shape[kept:]), (0, *order)).flatten(1)
    return rebuild(rewriter, node, input=rewriter.view(move["self"], node["input"].shape), weight=constant(reordered))


RULES = (fuses(*_LAYERS)(_layer), multiply_levels)
