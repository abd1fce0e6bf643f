"""Each family of operators against PyTorch, against the evaluator, and on both simulators."""

import copy
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_matches, check, operators, rerun_sanitized
from mcu_harness import DEVICES, assert_same_bits, export_int8, quick_recipe, run_on
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import edgeling
from edgeling.frontend import evaluate
from edgeling.quantize import Activations, MinMax, Recipe, convert, prepare

MOVES = {
    "permute_copy",
    "slice_copy",
    "cat",
    "stack",
    "expand_copy",
    "reflection_pad1d",
    "et_view",
    "sym_size",
    "copy_",
}


def side_by_side(*layers):
    return Function(lambda self, x: [layer(x) for layer in self.layers], layers=nn.ModuleList(layers))


def convolutions():
    return side_by_side(
        nn.Sequential(nn.Conv2d(6, 7, (3, 2), (2, 1), (1, 2), (2, 1)), nn.ReLU6(), nn.Flatten(), nn.Linear(336, 5)),
        nn.Conv2d(6, 9, 2, groups=3, padding="same"),
        nn.Conv2d(6, 12, 3, 1, 2, 2, groups=6),
        nn.Sequential(
            nn.Conv2d(6, 91, 1), nn.ZeroPad2d((0, 3, 2, 0)), nn.Conv2d(91, 91, 3, 2, 1, groups=91, bias=False)
        ),
        nn.Conv2d(6, 70, 1, 2),
        nn.ConvTranspose2d(6, 5, 3, 2, 1, 1),
        nn.ConvTranspose2d(6, 9, (2, 3), (3, 1), (0, 2), (2, 0), 3, dilation=(1, 2)),
    ), [(2, 6, 9, 9)]


def one_dimension():
    return nn.Sequential(
        *(
            nn.ConstantPad1d((4, 0), 0.0),
            nn.Conv1d(5, 19, 3, dilation=2),
            nn.BatchNorm1d(19),
            nn.ReLU(),
            nn.MaxPool1d(2),
        ),
        *(nn.Conv1d(19, 19, 3, padding=1, groups=19, padding_mode="reflect"), nn.AvgPool1d(3, 2, 1)),
        *(nn.ConvTranspose1d(19, 4, 4, 2, 1), nn.Tanh(), nn.Softmax(1)),
    ), [(3, 5, 20)]


def pools():
    def compute(self, x):
        y = self.widen(x)
        return (
            *(F.max_pool2d(y, 3, 2, 1, ceil_mode=True), F.adaptive_max_pool2d(y, 1), y.amax(2)),
            *(F.avg_pool2d(y, 3, 2, 1, ceil_mode=True), F.avg_pool2d(y, 2, 1, 1, count_include_pad=False)),
            *(F.adaptive_avg_pool2d(y, (2, 5)), y.mean(1), F.interpolate(y, scale_factor=2)),
        )

    return Function(compute, widen=nn.Conv2d(2, 19, 1)), [(2, 2, 8, 10)]


def elementwise():
    def compute(self, x, other):
        y = self.first(x)
        gated = y * self.gate(y.mean((2, 3), True)).sigmoid()
        return torch.cat([gated, (self.shift - y).relu(), other], 1), y.relu(), F.hardswish(y) * 2, y[:, :1] + other

    parts = {"first": nn.Conv2d(3, 7, 1), "gate": nn.Conv2d(7, 7, 1), "shift": torch.randn(7, 1, 1)}
    return Function(compute, **parts), [(2, 3, 3, 5), (2, 2, 3, 5)]


def attention():
    def compute(self, x):
        query, key, value = self.project(self.norm(x)).chunk(3, -1)
        by_hand = (torch.einsum("bik,bjk->bij", query, key) / 3).masked_fill(self.later, -1e9).softmax(-1) @ value
        added = self.heads(x, x, x, attn_mask=self.later)[0]
        return self.rms(by_hand), F.scaled_dot_product_attention(query, key, value, is_causal=True), added

    norm = nn.LayerNorm(8)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    heads, later = nn.MultiheadAttention(8, 2, batch_first=True), torch.ones(5, 5).triu(1).bool()
    return Function(compute, project=nn.Linear(8, 24), norm=norm, rms=nn.RMSNorm(8), heads=heads, later=later), [
        (2, 5, 8)
    ]


def recurrent():
    def compute(self, x):
        self.state.copy_(state := self.cell(x[0], self.state))
        return state, self.both_ways(x)

    parts = {"cell": nn.GRUCell(5, 7), "both_ways": nn.LSTM(5, 3, bidirectional=True), "state": torch.zeros(2, 7)}
    return Function(compute, **parts), [(2, 2, 5)]


def samples_of(shapes, count=3):
    return [tuple(map(torch.randn, shapes)) for _ in range(count)]


def names(program):
    return {name.partition("::")[2].partition(".")[0] for name in operators(program)}


def assert_close_to(outputs, expected, decibels):
    assert_matches(list(map(torch.as_tensor, tree_leaves(outputs))), tree_leaves(expected), decibels=decibels)


def assert_computes(program, module, samples):
    """Like the quantized graph but for a few roundings, and like the float model but for quantization."""
    outputs, state = run_on("local", program.buffer, samples), {}
    assert_close_to(outputs, [evaluate(program.captured["forward"], sample, state) for sample in samples], 35)
    with torch.no_grad():
        assert_close_to(outputs, [module(*sample) for sample in samples], 22)
    if os.environ.get("EDGELING_SANITIZE"):
        rerun_sanitized(program.buffer, samples)


@pytest.mark.parametrize(
    ("family", "target", "kernels"),
    [
        (convolutions, "xtensa", "conv2d depthwise_conv2d transposed_conv2d linear"),
        (convolutions, "cortex-m", "conv2d depthwise_conv2d transposed_conv2d linear"),
        (one_dimension, "xtensa", "conv2d depthwise_conv2d transposed_conv2d max_pool2d avg_pool2d look_up softmax"),
        (pools, "cortex-m", "linear max_pool2d avg_pool2d"),
        (elementwise, "xtensa", "linear avg_pool2d look_up mul add relu"),
        (attention, "cortex-m", "linear layer_norm matmul softmax look_up"),
        (recurrent, "xtensa", "linear add mul look_up"),
    ],
)
def test_a_family_runs_in_int8_with_the_same_bits_everywhere(family, target, kernels):
    module, shapes = family()
    samples = samples_of(shapes)
    program = export_int8(module, samples, target)
    assert names(program) - MOVES == {f"int8_{name}" for name in ("quantize", "dequantize", *kernels.split())}
    assert_computes(program, module, samples)

    state, graph = {}, edgeling.targets.resolve(target).lower(edgeling.passes.simplify(program.captured["forward"]))
    evaluated = [evaluate(graph, sample, state) for sample in samples]
    for have, want in zip(*map(tree_leaves, (run_on("local", program.buffer, samples), evaluated)), strict=True):
        np.testing.assert_array_equal(have, want)
    assert_same_bits(program.buffer, [*samples, tuple(40 * x for x in samples[0])])


def test_without_a_recipe_it_computes_in_float():
    module, shapes = convolutions()
    product = Function(lambda self, x: (self.layers(x), torch.addmm(x[0, 0], x[1, 0], x[1, 1], alpha=2)), layers=module)
    program = check(product, (inputs := samples_of(shapes, 1)[0]), target="xtensa")
    assert {"float_conv2d", "float_matmul"} <= names(program)
    assert_same_bits(program.buffer, [inputs])


def test_other_operators_fall_back_to_portable_kernels():
    def compute(self, x):
        y = self.norm(self.first((x.abs() + 1).log())).sin().cumsum(1)
        return self.last(y).log_softmax(1), x.topk(2)[1], self.long(x.reshape(-1, 1, 1))[1], x.half() * 2

    parts = {"first": nn.Conv1d(3, 4, 3), "norm": nn.GroupNorm(2, 4), "last": nn.Conv1d(4, 3, 1), "long": nn.GRU(1, 2)}
    module, samples = Function(compute, **parts), samples_of([(1, 3, 23)])
    program = export_int8(module, samples, "xtensa")
    assert {"int8_conv2d", "int8_linear", "native_group_norm", "sin", "_log_softmax", "float_matmul"} <= names(program)
    assert_computes(program, module, samples)
    wanted = list(map(torch.tensor, tree_leaves(run_on("local", program.buffer, samples))))
    for device in DEVICES:  # Their C libraries are not the host's.
        assert_matches(list(map(torch.tensor, tree_leaves(run_on(device, program.buffer, samples)))), wanted)


def test_a_recipe_for_desktops_still_multiplies_in_int8():
    module, samples = nn.Sequential(nn.Conv2d(3, 5, 3), nn.SiLU(), nn.Conv2d(5, 4, 1)), samples_of([(1, 3, 5, 5)])
    recipe = Recipe(activations=Activations(signed=False, observer=MinMax()))
    program = export_int8(module, samples, "cortex-m", quantize=recipe)
    assert {"int8_conv2d", "int8_linear"} <= names(program) and not {"float_conv2d", "float_matmul"} & names(program)
    assert_computes(program, module, samples)


def test_a_model_that_was_quantized_beforehand():
    module, samples = nn.Sequential(nn.Linear(6, 5), nn.LayerNorm(5)).eval(), samples_of([(2, 6)])
    prepared = prepare(module, samples[0], quick_recipe("xtensa"))
    prepared(*samples[0])
    program = check(convert(prepared), samples[0], target="xtensa", decibels=35)
    assert names(program) == {"int8_quantize", "int8_linear", "int8_layer_norm", "int8_dequantize"}


def test_dynamic_sizes():
    module = nn.Sequential(
        nn.Conv1d(3, 6, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(6, 2)
    )
    samples = [(torch.randn(batch, 3, length),) for batch, length in ((2, 9), (1, 5), (3, 16))]
    shapes = ({0: Dim("batch", max=3), 2: Dim("length", min=2, max=16)},)
    program = export_int8(module, samples, "cortex-m", dynamic_shapes=shapes)
    assert_computes(program, module, samples)
    assert_same_bits(program.buffer, samples)


def test_columns_of_very_different_scales():
    """One is dead, so its bias does not fit its own scale. One is so large that its sums are shifted left."""
    layer, samples = nn.Linear(4, 5), samples_of([(3, 4)])
    layer.weight.data[0], layer.bias.data[0], layer.weight.data[1] = 1e-12, 0.7, 3e4
    module = nn.Sequential(layer, nn.Hardtanh(-1, 1))
    program = export_int8(copy.deepcopy(module), samples, "cortex-m")
    assert_computes(program, module, samples)
    assert_same_bits(program.buffer, [*samples, (torch.tensor([[torch.nan, torch.inf, -torch.inf, 1e-42]] * 3),)])
