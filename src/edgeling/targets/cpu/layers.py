"""Finding the layers: convolutions, products with constant weights, and batch norms that stand alone."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from ...ir import Node, Replacement, Rewriter, Size, TensorType, Value, rule, upper_bound
from ...ir.patterns import op, rule_for, tensor
from ...passes.batch_norm import frozen_norm
from ...passes.layout import arrange, is_free
from ...passes.nodes import (
    BATCH_NORM,
    CAT,
    PAD,
    PERMUTE,
    SLICE,
    TO_NCHW,
    TO_NHWC,
    are_floats,
    floats,
    rebuild,
    uses_only_first_result,
)
from ...passes.windows import Window, planar, with_own_padding
from .layer import Layer, add_layer
from .quantized import Weights, read_weights
from .transposed import columns_first, in_phases


def _layer(weights: Weights, bias: Value | None) -> Layer | None:
    """For weights whose first dimension is the columns."""
    if weights.axis != 0 and weights.scales is not None:  # The kernels take scales only by column.
        same = bool((weights.scales == weights.scales[0]).all())
        weights = Weights(weights.levels, weights.scales[:1]) if same else Weights(weights.real())
    columns = len(weights.levels)
    shift = Weights(torch.zeros(columns)) if bias is None else read_weights(bias)
    if shift is None or shift.levels.shape not in ((columns,), (1, columns)):
        return None
    scales = torch.ones(1) if weights.scales is None else weights.scales
    return Layer(weights.levels, scales.double().expand(columns), shift.real().double().flatten())


def _linear(rewriter: Rewriter, node: Node, source: Value, weight: Value, bias: Value | None) -> Replacement:
    weights = read_weights(weight) if weight.rank == 2 and are_floats(source) else None
    if weights is None:
        return None
    if node.operator.name != "aten.linear.default":  # A product's weights have their columns last.
        weights = Weights(weights.levels.t(), weights.scales, 1 - weights.axis)
    layer = _layer(replace(weights, levels=weights.levels[:, :, None, None]), bias)
    return add_layer(rewriter, node.output.tensor_type, source, layer) if layer else None


@rule("aten.linear.default")
def layer_for_linear(rewriter: Rewriter, node: Node) -> Replacement:
    return _linear(rewriter, node, node["input"], node["weight"], node["bias"])


@rule("aten.mm.default")
def layer_for_product(rewriter: Rewriter, node: Node) -> Replacement:
    return _linear(rewriter, node, node["self"], node["mat2"], None)


@rule("aten.addmm.default")
def layer_for_product_and_sum(rewriter: Rewriter, node: Node) -> Replacement:
    plain = node["alpha"] == node["beta"] == 1
    return _linear(rewriter, node, node["mat1"], node["mat2"], node["self"]) if plain else None


def _idle_taps(padding: Size, reach: int, dilation: int) -> int:
    """How many taps at one end of a kernel never leave the padding there, as they move by up to `reach`."""
    amount = upper_bound(padding)
    out_of_reach = math.ceil(max(0, amount - reach) / dilation)
    return min(out_of_reach, amount // dilation)


def _without_idle_taps(layer: Layer, output_sizes: Sequence[Size]) -> Layer:
    """Drops the outer taps that only ever meet padding, as most of a wide dilation's do on a small image."""
    if not all(isinstance(size, int) for size in output_sizes):
        return layer
    window, weights = layer.window, layer.weights
    padding = list(window.padding)
    for axis, size in enumerate(output_sizes):
        step = window.dilation[axis]
        taps = weights.shape[2 + axis]
        # A tap moves over this much of the padded input, and a stride may leave some of its end unused.
        reach = upper_bound(size * window.stride[axis]) - 1
        before = _idle_taps(padding[axis], reach, step)
        after = _idle_taps(padding[axis + 2], reach, step)
        if before + after < taps:
            weights = weights.narrow(2 + axis, before, taps - before - after)
            padding[axis] -= before * step
            padding[axis + 2] -= after * step
    kernel = tuple(weights.shape[2:])
    dilation = tuple(step if taps > 1 else 1 for step, taps in zip(window.dilation, kernel, strict=True))
    return replace(layer, weights=weights, window=Window(kernel, window.stride, tuple(padding), dilation))


@rule("aten.convolution.default")
def sequence_for_column(rewriter: Rewriter, node: Node) -> Replacement:
    """An image of one column has the order of a sequence, whose kernels work along its length and not across it.

    ExecuTorch writes each 1-D convolution this way.
    """
    source, weight = node["input"], node["weight"]
    if source.rank != 4 or source.shape[2] == 1 or not source.shape[3] == weight.shape[3] == node.output.shape[3] == 1:
        return None
    if any(node[name][-1:] not in ((), (0,)) for name in ("padding", "output_padding")):
        return None
    operands = {name: rewriter.view(node[name], node[name].shape[:3]) for name in ("input", "weight")}
    settings = {name: node[name][:1] for name in ("stride", "padding", "dilation", "output_padding")}
    sequence = rebuild(rewriter, node, TensorType(node.output.dtype, node.output.shape[:3]), **operands, **settings)
    return rewriter.view(sequence, node.output.shape)


def _convolution_weights(node: Node) -> Weights | None:
    settings = (*node["stride"], *node["padding"], *node["dilation"], *node["output_padding"], node["groups"])
    static = all(isinstance(setting, int) for setting in settings)
    return read_weights(node["weight"]) if static and are_floats(node["input"], node.output) else None


@rule("aten.convolution.default")
def layer_for_convolution(rewriter: Rewriter, node: Node) -> Replacement:
    source, groups, rank = node["input"], node["groups"], node.output.rank
    if rank == 5 or (weights := _convolution_weights(node)) is None:
        return None
    if rank == 3:
        weights = replace(weights, levels=weights.levels.unsqueeze(2))
    layer = _layer(columns_first(weights, groups) if node["transposed"] else weights, node["bias"])
    if layer is None:
        return None
    stride, dilation = (planar(node[name], rank, 1) for name in ("stride", "dilation"))
    top, left = planar(node["padding"], rank, 0)
    padding: tuple[int, ...] = (top, left, top, left)
    if not node["transposed"]:
        source, padding = with_own_padding(source, padding)
    window = Window(tuple(layer.weights.shape[2:]), stride, padding, dilation)
    layer = replace(layer, window=window, groups=groups)

    line = [1] if rank == 3 else []  # The height of a 1-D convolution's image.
    image = rewriter.permute(rewriter.view(source, (*source.shape[:2], *line, *source.shape[2:])), TO_NHWC)
    shape = [node.output.shape[0], *line, *node.output.shape[2:], node.output.shape[1]]
    if node["transposed"]:
        result = in_phases(rewriter, image, layer, planar(node["output_padding"], rank, 0), shape)
    else:
        result = add_layer(rewriter, floats(shape), image, _without_idle_taps(layer, shape[1:3]))
    return None if result is None else rewriter.view(rewriter.permute(result, TO_NCHW), node.output.shape)


def _triple(items: tuple[int, ...]) -> tuple[int, ...]:
    """PyTorch lets one number stand for depth, height and width."""
    return items if len(items) == 3 else items * 3


@rule("aten.convolution.default")
def layer_for_volume(rewriter: Rewriter, node: Node) -> Replacement:
    """A 3-D convolution is a 2-D one over every slice, with the slices that its taps reach joined as channels."""
    source, groups = node["input"], node["groups"]
    weights = _convolution_weights(node) if source.rank == 5 and not node["transposed"] else None
    if weights is None or weights.axis != 0:
        return None
    depth_taps = weights.levels.shape[2]
    layer = _layer(replace(weights, levels=weights.levels.transpose(1, 2).flatten(1, 2)), node["bias"])
    if layer is None:
        return None
    stride, padding, dilation = (_triple(node[name]) for name in ("stride", "padding", "dilation"))
    batch, channels, depth, height, width = source.shape
    _, columns, slices, out_height, out_width = node.output.shape

    # One row for each group of each pixel, so that joining rows keeps a group's channels together.
    rows, row_length = height * width * groups, channels // groups
    volume = rewriter.view(rewriter.permute(source, (0, 2, 3, 4, 1)), (batch, depth, rows, row_length))
    if padding[0]:
        padded = floats((batch, depth + 2 * padding[0], rows, row_length))
        volume = rewriter.call(PAD, padded, volume, (0, 0, 0, 0, padding[0], padding[0]))
    span = (slices - 1) * stride[0] + 1
    parts = [
        rewriter.call(SLICE, floats((batch, slices, rows, row_length)), volume, 1, start, start + span, stride[0])
        for start in range(0, depth_taps * dilation[0], dilation[0])
    ]
    joined = rewriter.call(CAT, floats((batch, slices, rows, row_length * depth_taps)), parts, 3)
    images = rewriter.view(joined, (batch * slices, height, width, channels * depth_taps))

    _, top, left = padding
    window = Window(tuple(layer.weights.shape[2:]), stride[1:], (top, left, top, left), dilation[1:])
    shape = (out_height, out_width, columns)
    result = add_layer(rewriter, floats((batch * slices, *shape)), images, replace(layer, window=window, groups=groups))
    return rewriter.permute(rewriter.view(result, (batch, slices, *shape)), (0, 4, 1, 2, 3))


# In deviations. `x * scale + shift` loses a bit for each doubling of the mean, and the portable kernel loses none.
_FARTHEST_FOLDED_MEAN = 256


@rule(BATCH_NORM)
def layer_for_batch_norm(rewriter: Rewriter, node: Node) -> Replacement:
    """As a depthwise layer of one tap, it keeps its neighbours' layout and takes the activation after it."""
    source, norm = node["input"], frozen_norm(node)
    if source.rank != 4 or norm is None or not are_floats(*node.inputs) or not uses_only_first_result(rewriter, node):
        return None
    if ((norm.mean * norm.inverse_deviation).abs() > _FARTHEST_FOLDED_MEAN).any():
        return None
    channels = len(norm.scale)
    layer = Layer(torch.ones(channels, 1, 1, 1), norm.scale, norm.shift, groups=channels)
    image = rewriter.permute(source, TO_NHWC)
    return rewriter.permute(add_layer(rewriter, image.tensor_type, image, layer), TO_NCHW), None, None


@rule_for(op("aten.bmm.default", tensor("left"), op(PERMUTE).named("right")))
def multiply_by_transposed(rewriter: Rewriter, node: Node, left: Value, right: Value) -> Replacement:
    if not are_floats(left, right) or not is_free(right, (0, 2, 1)):
        return None
    transposed = arrange(rewriter, right, (0, 2, 1))
    return rewriter.call("edgeling.bmm_transposed.default", node.output.type, left, transposed)


FINISH = (multiply_by_transposed,)
RULES = (
    layer_for_linear,
    layer_for_product,
    layer_for_product_and_sum,
    layer_for_convolution,
    layer_for_volume,
    layer_for_batch_norm,
)
