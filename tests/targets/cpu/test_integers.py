"""Graphs in PT2E's reference form, written by hand so that every scale is known."""

import pytest
import torch
import torch.nn.functional as F
from harness import Function, check, operators
from kernel_zoo import QuantizedLayer, by_token, requantized
from torch import nn

import edgeling

STEP = 0.05


def run(function, *inputs, **parts):
    """The result must be within one step of the reference, and equal to it but for a few ties."""
    module = Function(function, **parts)
    program = edgeling.export(module, inputs)
    lowered = edgeling.to_edge(torch.export.export(module, inputs)).lower("cpu")
    for candidate in (edgeling.load(program.buffer, threads=2), lowered):
        steps = ((candidate(*inputs) - module(*inputs)) / STEP).abs()
        assert steps.max() < 1.01 and (steps > 0.5).float().mean() < 0.02
    names = [name.split("::")[1].removesuffix(".out") for name in operators(program)]
    assert names.count("dequantize") == 1 and names.count("quantize") == len(inputs), names
    return names


def q(x, scale=STEP, zero_point=-20):
    return requantized(x, scale, zero_point)


def test_a_residual_block_has_no_float_tensor():
    def block(m, x):
        x = q(x, 0.03, 5)
        y = q(F.max_pool2d(q(m.first(x).relu()), 3, 1, 1))
        return q(F.hardswish(m.second(y) + x))

    first, second = QuantizedLayer(nn.Conv2d(6, 9, 3, padding=1)), QuantizedLayer(nn.Conv2d(9, 6, 1))
    names = run(block, torch.randn(2, 6, 9, 7), first=first, second=second)
    assert names[2:5] == ["quantized_conv2d", "max_pool2d", "quantized_linear"]


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv1d(6, 10, 5, 2, 3),
        nn.Conv3d(6, 4, (3, 2, 3), (2, 1, 1), (2, 0, 1), (2, 1, 1), groups=2),
        nn.ConvTranspose1d(6, 4, 3, 2, 1, 1),
        nn.ConvTranspose2d(6, 4, (3, 2), (2, 3), (2, 0), (1, 2), dilation=(2, 1)),
        nn.ConvTranspose2d(6, 9, 4, 2, 1, groups=3),
    ],
    ids=repr,
)
def test_other_convolutions(layer):
    x = torch.randn(2, 6, *(9, 7, 5)[: layer.weight.dim() - 2])
    assert "quantized_conv2d" in run(lambda m, x: q(m.layer(q(x, 0.03)).relu()), x, layer=QuantizedLayer(layer))


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_an_image_of_one_column_keeps_its_scales(kind):
    layer = QuantizedLayer(kind(6, 4, (4, 1), (2, 1)))
    assert "quantized_conv2d" in run(lambda m, x: q(m.layer(q(x, 0.03))), torch.randn(2, 6, 9, 1), layer=layer)


@pytest.mark.parametrize("zero_point", [-128, -7, 0, 90])
def test_zeros_stay_zeros_where_an_operator_on_bytes_writes_floats(zero_point):
    """The root of a result just below 0 would be NaN."""

    def blend(x):
        x = q(x.relu(), 0.0365, zero_point)
        resized = (F.interpolate(x, (13, 11), mode=mode) for mode in ("bilinear", "nearest"))
        return [y.sqrt() for y in (F.avg_pool2d(x, 3, 1, 1), x.mean((2, 3)), *resized)]

    x = torch.randn(2, 19, 6, 6)
    x[:, ::2] = 0
    check(blend, (x,))


FUNCTIONS = {
    "add": (lambda a, b: a + b, "quantized_add"),
    "add_relu": (lambda a, b: (a + b).relu(), "quantized_add"),
    "add_row": (lambda a, b: b[0, 0, 0] + a, "quantized_add"),
    "mul": (lambda a, b: a * b, "quantized_mul"),
    "gate": (lambda a, b: a * q(b.mean((2, 3), keepdim=True), 0.004), "quantized_mul"),
    "mul_column": (lambda a, b: a * b[..., :1], "quantized_mul"),
    "cat": (lambda a, b: torch.cat((a, b), 1), "look_up"),
    "table": (lambda a, b: q(a * torch.tanh(F.softplus(a))) + q(b.sigmoid(), 0.01), "look_up"),
    "average": (lambda a, b: q(F.avg_pool2d(a, 3, 1, 1), 0.0213) + b, "quantized_avg_pool2d"),
    "pad": (lambda a, b: torch.cat((F.pad(a, (1, 2)), b), -1), "constant_pad_nd"),
    "matmul": (lambda a, b: a @ b.mT, "quantized_bmm"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_operators_between_layers(name):
    function, kernel = FUNCTIONS[name]
    a, b = torch.randn(2, 2, 8, 5, 19)
    names = run(lambda a, b: q(function(q(a, 0.0317, 7), q(b, 0.0231, -9))), a, b)
    assert kernel in names


def test_rows_are_quantized_once_for_all_their_layers():
    layers = nn.ModuleList(QuantizedLayer(nn.Linear(37, 20)) for _ in range(2))
    module = Function(lambda m, x: [layer(by_token(x)) for layer in m.layers], layers=layers)
    x = torch.randn(2, 5, 37) * torch.logspace(-3, 3, 5)[:, None]
    x[1, 0] = 0
    program = edgeling.export(module, (x,))
    assert operators(program) == ["edgeling::quantize_rows.out", *["edgeling::quantized_linear.out"] * 2]
    model = edgeling.load(program.buffer)
    for actual, expected in zip(model(x), module(x), strict=True):
        assert ((actual - expected).norm(dim=-1) <= 2e-3 * expected.norm(dim=-1)).all()
    x[0, 2, 4], x[0, 3, 1] = torch.nan, torch.inf
    assert model(x)[0].isnan().all(-1).nonzero().tolist() == [[0, 2], [0, 3]]
