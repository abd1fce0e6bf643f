"""Finding the layers: convolutions, products with constant weights, and batch norms that stand alone."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F

from ...ir import Node, Replacement, Rewriter, Size, Value, rule, upper_bound
from ...passes.layout import arrange, is_free
from ...passes.nodes import PAD, PERMUTE, SLICE, TO_NCHW, TO_NHWC, are_floats, floats, slice_of
from ...passes.windows import Window, planar, with_own_padding
from .layer import Layer, add_layer
from .quantized import Weights, read_weights


def _layer(weights: Weights, bias: Value | None) -> Layer | None:
    """For weights whose first dimension is the columns."""
    if weights.axis != 0 and weights.scales is not None:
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
    if node.operator.name != "aten.linear.default":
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


def _columns_first(weights: Weights, groups: int) -> Weights:
    """A transposed convolution's weights, in the order of an ordinary one's."""
    levels = weights.levels.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    scales = weights.scales
    if scales is None:
        return Weights(levels)
    if weights.axis == 1:
        return Weights(levels, scales.repeat(groups))
    if bool((scales == scales[0]).all()):
        return Weights(levels, scales[:1])
    return _columns_first(Weights(weights.real()), groups)


def _in_phases(
    rewriter: Rewriter, image: Value, layer: Layer, extra: tuple[int, ...], shape: list[Size]
) -> Value | None:
    """A transposed convolution, as an ordinary one with columns for each position within the stride.

    Taps that this adds are zero. In float they would spread a NaN, so such a layer is left to the general kernel.
    """
    window, groups, weights = layer.window, layer.groups, layer.weights
    (down, across), top_left = map(int, window.stride), window.padding[:2]  # type: ignore[arg-type]
    spans = [(size - 1) * step + 1 for size, step in zip(weights.shape[2:], window.dilation, strict=True)]
    taps = [math.ceil(span / step) for span, step in zip(spans, (down, across), strict=True)]
    if weights.is_floating_point() and (taps[0] * down, taps[1] * across) != weights.shape[2:]:
        return None
    spread = weights.new_zeros(*weights.shape[:2], *spans)
    spread[:, :, :: window.dilation[0], :: window.dilation[1]] = weights
    spread = F.pad(spread, (0, taps[1] * across - spans[1], 0, taps[0] * down - spans[0]))
    spread = spread.reshape(groups, -1, weights.shape[1], taps[0], down, taps[1], across).flip(3, 5)

    def by_phase(columns: torch.Tensor) -> torch.Tensor:
        return columns.reshape(groups, 1, -1).expand(-1, down * across, -1).flatten()

    after = [
        max(0, -((padding + step - span - more) // step))  # type: ignore[type-var]
        for span, step, padding, more in zip(spans, (down, across), top_left, extra, strict=True)
    ]
    phased = Layer(
        spread.permute(0, 4, 6, 1, 2, 3, 5).flatten(0, 3),
        by_phase(layer.scales),
        by_phase(layer.bias),
        Window(tuple(taps), padding=(taps[0] - 1, taps[1] - 1, *after)),
        groups,
    )
    batch, height, width = image.shape[0], image.shape[1] + after[0], image.shape[2] + after[1]
    result = add_layer(rewriter, floats((batch, height, width, len(phased.weights))), image, phased)
    result = rewriter.view(result, (batch, height, width, groups, down, across, len(weights) // groups))
    result = rewriter.permute(result, (0, 1, 4, 2, 5, 3, 6))
    result = rewriter.view(result, (batch, height * down, width * across, len(weights)))
    return slice_of(rewriter, slice_of(rewriter, result, 1, top_left[0], shape[1]), 2, top_left[1], shape[2])


def _without_idle_taps(layer: Layer, outputs: Sequence[Size]) -> Layer:
    """Drops the outer taps that only ever meet padding, as most of a wide dilation's do on a small image."""
    window, weights, padding = layer.window, layer.weights, list(layer.window.padding)
    if not all(isinstance(count, int) for count in outputs):
        return layer
    for axis, count in enumerate(outputs):
        step, taps = window.dilation[axis], weights.shape[2 + axis]
        # A tap moves over this much of the padded input, and a stride may leave some of its end unused.
        reach = upper_bound(count * window.stride[axis]) - 1
        first, last = (max(0, upper_bound(padding[end]) - reach + step - 1) // step for end in (axis, axis + 2))
        first, last = (min(n, upper_bound(padding[end]) // step) for n, end in ((first, axis), (last, axis + 2)))
        if first + last < taps:
            weights = weights.narrow(2 + axis, first, taps - first - last)
            padding[axis] -= first * step
            padding[axis + 2] -= last * step
    kernel = tuple(weights.shape[2:])
    dilation = tuple(step if taps > 1 else 1 for step, taps in zip(window.dilation, kernel, strict=True))
    return replace(layer, weights=weights, window=Window(kernel, window.stride, tuple(padding), dilation))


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
    layer = _layer(_columns_first(weights, groups) if node["transposed"] else weights, node["bias"])
    if layer is None:
        return None
    stride, dilation = (planar(node[name], rank, 1) for name in ("stride", "dilation"))
    padding = planar(node["padding"], rank, 0) * 2
    if not node["transposed"]:
        source, padding = with_own_padding(source, padding)
    window = Window(tuple(layer.weights.shape[2:]), stride, padding, dilation)
    layer = replace(layer, window=window, groups=groups)

    line = [1] * (4 - rank)
    image = rewriter.permute(rewriter.view(source, (*source.shape[:2], *line, *source.shape[2:])), TO_NHWC)
    shape = [node.output.shape[0], *line, *node.output.shape[2:], node.output.shape[1]]
    if node["transposed"]:
        result = _in_phases(rewriter, image, layer, planar(node["output_padding"], rank, 0), shape)
    else:
        result = add_layer(rewriter, floats(shape), image, _without_idle_taps(layer, shape[1:3]))
    return result and rewriter.view(rewriter.permute(result, TO_NCHW), node.output.shape)


@rule("aten.convolution.default")
def layer_for_volume(rewriter: Rewriter, node: Node) -> Replacement:
    """A 3-D convolution is a 2-D one over every slice, with the slices that its taps reach joined as channels."""
    source, groups = node["input"], node["groups"]
    if source.rank != 5 or node["transposed"] or (weights := _convolution_weights(node)) is None:
        return None
    stride, padding, dilation = ((node[name] * 3)[:3] for name in ("stride", "padding", "dilation"))
    layer = (
        _layer(replace(weights, levels=weights.levels.transpose(1, 2).flatten(1, 2)), node["bias"])
        if weights.axis == 0
        else None
    )
    if layer is None:
        return None
    (batch, channels, depth, height, width), slices = source.shape, node.output.shape[2]
    area = (height * width * groups, channels // groups)
    volume = rewriter.view(rewriter.permute(source, (0, 2, 3, 4, 1)), (batch, depth, *area))
    if padding[0]:
        volume = rewriter.call(
            PAD, floats((batch, depth + 2 * padding[0], *area)), volume, (0, 0, 0, 0, *[padding[0]] * 2)
        )
    span = (slices - 1) * stride[0] + 1
    parts = [
        rewriter.call(SLICE, floats((batch, slices, *area)), volume, 1, start, start + span, stride[0])
        for start in range(0, weights.levels.shape[2] * dilation[0], dilation[0])
    ]
    joined = rewriter.call("aten.cat.default", floats((batch, slices, area[0], area[1] * len(parts))), parts, 3)
    images = rewriter.view(joined, (batch * slices, height, width, channels * len(parts)))
    window = Window(tuple(layer.weights.shape[2:]), stride[1:], padding[1:] * 2, dilation[1:])
    shape = (*node.output.shape[3:], node.output.shape[1])
    result = add_layer(rewriter, floats((batch * slices, *shape)), images, replace(layer, window=window, groups=groups))
    return rewriter.permute(rewriter.view(result, (batch, slices, *shape)), (0, 4, 1, 2, 3))


@rule("aten._native_batch_norm_legit_no_training.default")
def layer_for_batch_norm(rewriter: Rewriter, node: Node) -> Replacement:
    """As a depthwise layer of one tap, it keeps its neighbours' layout and takes the activation after it."""
    source = node["input"]
    known = all(value.data is not None for value in node.inputs[1:])
    if source.rank != 4 or not known or not are_floats(*node.inputs) or any(map(rewriter.is_used, node.outputs[1:])):
        return None
    scales = (node["running_var"].data.double() + node["eps"]).rsqrt()
    scales = scales * node["weight"].data if node["weight"] else scales
    bias = (node["bias"].data if node["bias"] else 0) - node["running_mean"].data * scales
    layer = Layer(torch.ones(len(scales), 1, 1, 1), scales, bias, groups=len(scales))
    image = rewriter.permute(source, TO_NHWC)
    return rewriter.permute(add_layer(rewriter, image.tensor_type, image, layer), TO_NCHW), None, None


@rule("aten.bmm.default")
def multiply_by_transposed(rewriter: Rewriter, node: Node) -> Replacement:
    other = node["mat2"]
    if not are_floats(node["self"], other) or not other.produced_by(PERMUTE) or not is_free(other, (0, 2, 1)):
        return None
    transposed = arrange(rewriter, other, (0, 2, 1))
    return rewriter.call("edgeling.bmm_transposed.default", node.output.type, node["self"], transposed)


FINISH = (multiply_by_transposed,)
RULES = (
    layer_for_linear,
    layer_for_product,
    layer_for_product_and_sum,
    layer_for_convolution,
    layer_for_volume,
    layer_for_batch_norm,
)
