"""Programs that reach every microkernel, with awkward sizes, for running on each instruction set."""

import copy
import functools
from dataclasses import dataclass

import torch
import torch.ao.quantization.fx._decomposed  # defines the quantized_decomposed operators
import torch.nn.functional as F
from harness import Function, assert_matches
from torch import nn

import edgeling
from edgeling.quantize import GroupWise

KINDS = ("floats", "integers", "extremes", "groups")
_ops = torch.ops.quantized_decomposed


def requantized(x, scale, zero_point):
    levels = (scale, zero_point, -128, 127, torch.int8)
    return _ops.dequantize_per_tensor(_ops.quantize_per_tensor(x, *levels), *levels)


def by_token(x):
    levels = (*_ops.choose_qparams_per_token_asymmetric(x, torch.int8), -128, 127, torch.int8)
    return _ops.dequantize_per_token(_ops.quantize_per_token(x, *levels), *levels, torch.float32)


class QuantizedLayer(nn.Module):
    """With a scale for each output channel, or with the given levels, a scale of 1 and no bias."""

    def __init__(self, layer, levels=None):
        super().__init__()
        self.layer, self.axis = copy.deepcopy(layer), int(getattr(layer, "transposed", False))
        weight = layer.weight.detach()
        scales = weight.abs().amax([dim for dim in range(weight.dim()) if dim != self.axis], keepdim=True) / 127
        if levels is not None:
            weight, scales, self.layer.bias = levels, torch.ones_like(scales), None
        self.register_buffer("levels", (weight / scales).round().to(torch.int8))
        self.register_buffer("scales", scales.flatten())

    def forward(self, x):
        layer = self.layer
        weight = _ops.dequantize_per_channel(self.levels, self.scales, None, self.axis, -128, 127, torch.int8)
        if isinstance(layer, nn.Linear):
            return F.linear(x, weight, layer.bias)
        window = (layer.stride, layer.padding, layer.dilation, layer.transposed, layer.output_padding, layer.groups)
        return torch.convolution(x, weight, layer.bias, *window)


class FourBitLayer(nn.Module):
    """As ExecuTorch's 8da4w has it: levels from -8 to 7 with a bfloat16 scale for each group, on rows of 8 bits."""

    def __init__(self, depth, columns, group=32, bias=True):
        super().__init__()
        count = columns * depth // group
        self.shape = (columns, depth)
        self.register_buffer("levels", torch.randint(-8, 8, (count, group), dtype=torch.int8))
        self.register_buffer("scales", (torch.randn(count) / (4 * depth**0.5)).bfloat16().float())
        self.register_buffer("bias", torch.randn(columns) if bias else None)
        self.eval()

    def forward(self, x):
        weight = _ops.dequantize_per_channel(self.levels, self.scales, None, 0, -8, 7, torch.int8)
        return F.linear(by_token(x), weight.view(self.shape), self.bias)


def _layers():
    """Each with its input's shape."""
    yield from ((nn.Linear(5 + rows, columns), (rows, 5 + rows)) for rows in range(1, 9) for columns in (9, 32, 41, 64))
    yield nn.Linear(1700, 100), (13, 1700)
    yield nn.Conv2d(3, 24, 7, 2, 3), (1, 3, 23, 30)
    yield nn.Conv2d(200, 17, 3, 2, 1), (1, 200, 6, 6)
    yield nn.Conv2d(12, 18, (2, 3), (1, 2), (0, 2), (3, 2), groups=3), (2, 12, 9, 11)
    yield nn.Conv1d(5, 20, 9, 2, 4), (1, 5, 700)
    for channels, columns, size in ((36, 83, 22), (64, 64, 16), (128, 72, 7)):  # Winograd
        yield nn.Conv2d(channels, columns, 3, padding=1), (2 - size % 2, channels, size, size - size % 4 // 2)
    for kernel, stride, width in ((k, s, w) for k in (3, 5, 7) for s in (1, 2) for w in (7, 16)):
        yield nn.Conv2d(21, 21, kernel, stride, kernel // 2, groups=21), (1, 21, 6, width * stride)
    yield nn.Conv2d(9, 18, 4, 3, 2, 2, groups=9), (2, 9, 9, 17)
    yield nn.Conv2d(40, 40, 3, groups=40), (1, 40, 4, 4)
    yield nn.Conv2d(70, 70, 5, 2, 2, groups=70), (1, 70, 5, 9)
    yield nn.Conv2d(44, 44, 3, 1, 1, groups=11), (2, 44, 4, 65)
    yield nn.Conv2d(22, 22, (2, 3), 2, 2, 2, groups=11), (1, 22, 5, 13)
    yield nn.Conv2d(8, 7, 3, padding=1), (1, 8, 24, 23)
    yield from ((nn.Conv2d(15, columns, 3), (1, 15, 5, 9)) for columns in range(1, 5))
    yield from ((nn.Linear(7, columns), (rows, 7)) for rows, columns in ((15, 8), (7, 24), (5, 39)))


_ACTIVATIONS = (F.relu, F.gelu, F.relu6, F.silu, F.hardswish, F.relu, torch.tanh, F.leaky_relu, torch.sigmoid)


def _apply(layers, inputs, finish=lambda y: y):
    """Every other layer gets a residual."""
    results = []
    for index, (layer, x) in enumerate(zip(layers, inputs[::2], strict=True)):
        y = layer(x) + inputs[2 * index + 1] if index % 2 else layer(x)
        results.append(finish(_ACTIVATIONS[index % len(_ACTIVATIONS)](y)))
    return results


def _floats(m, image, heads, *inputs):
    return [
        *_apply(m.layers, inputs),
        *(F.max_pool2d(image, 3, 2, 1), F.avg_pool2d(image, 2), image.mean((2, 3)), F.layer_norm(image, (11,))),
        *(image.softmax(-1), F.gelu(image), F.rms_norm(image, (70, 9, 11)), image[0] @ image[0].mT),
        F.scaled_dot_product_attention(heads, heads * 2, heads.sin(), heads[0, :1, :, 0]),
        F.scaled_dot_product_attention(heads[:, :, :1], heads * 2, heads.repeat(1, 1, 1, 11).cos()),
    ]


def _integers(m, image, heads, *inputs):
    a, b = requantized(image, 0.03, 7), requantized(image.flip(1), 0.02, -100)
    results = [F.max_pool2d(a, 3, 2, 1), F.avg_pool2d(a, 3, 1, 1), (a + b).relu(), a * b, F.gelu(a), a @ b.mT]
    finish = functools.partial(requantized, scale=0.0431, zero_point=-30)
    layers = _apply(m.layers, [requantized(x, 0.029, -3) for x in inputs], finish)
    return [*layers, *map(finish, results), finish(m.rows(by_token(heads)))]


def _extremes(m, *inputs):
    *images, rows = inputs
    results = [layer(requantized(x, 1.0, -128)) for layer, x in zip(m.layers, images, strict=True)]
    return [*results, m.four_bits(rows), m.four_bits(rows[:3])]


def _extreme_four_bits():
    """The layer, rows whose levels are -128 and 127 at a scale of 1, and their exact product.

    In the first two columns and rows, all of a group's products are the same.
    """
    layer = FourBitLayer(96, 21, bias=False)
    weights = torch.where(torch.rand(21, 96) < 0.5, -8, 7)
    weights[0], weights[1] = -8, 7
    layer.levels.copy_(weights.view(-1, 32))
    layer.scales.fill_(1)
    rows = (torch.rand(7, 96) < 0.5) * 255.0
    rows[0], rows[1] = 255.0 * (torch.arange(96) == 95), 255
    return layer, rows, rows @ weights.T.float()


def _groups(m, tokens, *inputs):
    return [m.table(tokens), *(layer(x) for layer in m.layers for x in inputs)]


@dataclass
class Zoo:
    module: nn.Module
    inputs: tuple
    step: float | None = None
    """The results' quantization step, or 0 if they are exact."""
    recipe: object = None
    same_bits: bool = True
    """Whether results that have a step are the same on every instruction set."""

    def __post_init__(self):
        self.buffer = edgeling.export(self.module, self.inputs, quantize=self.recipe).buffer
        with torch.no_grad():
            self.expected = self.module(*self.inputs)

    def check(self, outputs):
        for actual, expected in zip(map(torch.as_tensor, outputs), self.expected, strict=True):
            if self.recipe:
                assert_matches(actual, expected, decibels=18)
            elif self.step is None:
                assert_matches(actual, expected)
            else:
                errors = (actual - expected).abs()
                assert errors.max() <= 1.01 * self.step and (errors > 0).sum() <= 1 + 0.01 * errors.numel()


@functools.cache
def zoo(kind):
    torch.manual_seed(1)
    if kind == "extremes":
        # The largest products that bytes allow, with sums that float32 still holds exactly.
        layers = [nn.Linear(500, 20), nn.Conv2d(48, 32, 3, padding=1), nn.Conv2d(20, 20, 7, padding=3, groups=20)]
        shapes = [(7, 500), (1, 48, 16, 16), (1, 20, 8, 8)]
        levels = [torch.where(torch.rand_like(layer.weight) < 0.7, -128.0, 127.0) for layer in layers]
        images = [(torch.rand(shape) < 0.8) * 255.0 for shape in shapes]
        four_bits, rows, products = _extreme_four_bits()
        module = Function(_extremes, layers=nn.ModuleList(map(QuantizedLayer, layers, levels)), four_bits=four_bits)
        result = Zoo(module, (*images, rows), step=0)
        exact = copy.deepcopy(layers)
        for layer, weight in zip(exact, levels, strict=True):
            layer.weight, layer.bias = nn.Parameter(weight.double()), None
        result.expected = [layer(x.double()).detach().float() for layer, x in zip(exact, images, strict=True)]
        result.expected += [products, products[:3]]
        return result
    if kind == "groups":
        # The first layer shares the table, and so has 8 bits. One-hot rows are mixed into the largest levels.
        table, layers = nn.Embedding(90, 77), nn.ModuleList([nn.Linear(77, 90), nn.Linear(77, 57)])
        layers[0].weight = table.weight
        for layer in layers:
            layer.weight.data[:8] = 3 * layer.weight.std() * torch.eye(77)[:8] * torch.tensor([[1], [-1]] * 4)
        inputs = (torch.arange(90), torch.eye(77), *(torch.randn(rows, 77) for rows in (2, 7, 15)))
        return Zoo(Function(_groups, table=table, layers=layers), inputs, 0, GroupWise(embedding_bits=8))
    layers, inputs = nn.ModuleList(), [torch.randn(1, 70, 9, 11), torch.randn(1, 2, 53, 21)]
    for layer, shape in _layers():
        layers.append(layer if kind == "floats" else QuantizedLayer(layer))
        inputs += [x := torch.randn(shape), torch.randn_like(layer(x))]
    if kind == "floats":
        return Zoo(Function(_floats, layers=layers), tuple(inputs))
    return Zoo(Function(_integers, layers=layers, rows=QuantizedLayer(nn.Linear(21, 50))), tuple(inputs), step=0.0431)
