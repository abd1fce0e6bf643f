import pytest
import torch
from quantize.graphs import Net, calibrated, calls, decibels, draw, outline, quantized
from torch import nn

from edgeling.errors import ExportError
from edgeling.quantize import (
    Activations,
    MinMax,
    MovingAverage,
    MseSearch,
    Percentile,
    Recipe,
    Weights,
    convert,
    prepare,
)


def small():
    body = nn.Sequential(nn.Conv1d(4, 6, 3), nn.ReLU(), nn.ConvTranspose1d(6, 4, 3, groups=2))
    return Net(lambda m, x: m.head(m.body(x)), body=body, head=nn.Linear(8, 5))


def input_range(samples, observer):
    module = quantized(nn.Linear(samples[0].shape[-1], 2), [(x,) for x in samples], observed_by(observer))
    _, scale, zero, low, high, _ = calls(module, "quantize_per_tensor")[0].args
    return (low - zero) * scale, (high - zero) * scale


def observed_by(observer):
    return Recipe(activations=Activations(observer=observer))


def test_a_moving_average_follows_its_constant():
    samples = [torch.tensor([[0.0, peak]]) for peak in (1.0, 11.0)]
    assert input_range(samples, MovingAverage(0.02)) == pytest.approx((0, 1.2))
    assert input_range(samples, MinMax()) == pytest.approx((0, 11))


def test_a_percentile_clips_both_tails():
    assert input_range([torch.linspace(-1, 1, 10_000)[None]], Percentile(90)) == pytest.approx((-0.8, 0.8), abs=0.01)


@pytest.mark.parametrize("per_channel", [True, False])
def test_the_search_beats_min_max_on_outliers(per_channel):
    layer, samples = nn.Linear(1 << 17, 2, bias=False), draw(64, 1 << 17, count=1)
    with torch.no_grad():
        layer.weight.normal_()[:, 0] = 300
    scores = []
    for observer in (MinMax(), MseSearch(200)):
        weights = Weights(observer=observer, per_channel=per_channel)
        module = quantized(layer, samples, Recipe(activations=Activations(bits=16, observer=MinMax()), weights=weights))
        scores.append(decibels(layer(*samples[0]), module(*samples[0])))
    assert scores[1] > scores[0] + 0.5


@pytest.mark.parametrize(
    ("weights", "levels"),
    [
        (Weights(), (-127, 127)),
        (Weights(bits=4), (-7, 7)),
        (Weights(bits=4, signed=False, symmetric=False), (0, 15)),
        (Weights(per_channel=False, symmetric=False), (-128, 127)),
    ],
)
def test_weights_fill_their_levels(weights, levels):
    module = quantized(nn.Linear(256, 8), draw(1, 256), Recipe(weights=weights))
    stored = dict(module.named_buffers())[calls(module, "linear")[0].args[1].args[0].target]
    assert (int(stored.min()), int(stored.max())) == levels


def test_no_scale_is_finer_than_the_least():
    recipe = Recipe(activations=Activations(least_scale=2**-12), weights=Weights(per_channel=False, least_scale=2**-4))
    module = quantized(nn.Linear(8, 8), [(x * 1e-4,) for (x,) in draw(1, 8)], recipe)
    assert [value.args[1] for value in calls(module, "linear")[0].args[:2]] == [2**-12, 2**-4]


def test_an_int32_bias_has_the_product_of_the_scales():
    module = quantized(nn.Conv2d(3, 4, 1), draw(1, 3, 4, 4), Recipe(int32_bias=True))
    x, weight, bias = calls(module, "conv2d")[0].args[:3]
    stored = dict(module.named_buffers())
    assert stored[bias.args[0].target].dtype == torch.int32
    torch.testing.assert_close(stored[bias.args[1].target], x.args[1] * stored[weight.args[1].target])


def test_a_bias_that_would_overflow_stays_float():
    layer, samples = nn.Conv2d(3, 4, 1), draw(1, 3, 4, 4)
    with torch.no_grad():
        layer.weight[0], layer.bias[0] = 0, 100
    module = quantized(layer, samples, Recipe(int32_bias=True))
    assert decibels(layer(*samples[0]), module(*samples[0])) > 60


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"modules": {"body": None}}, "conv1d relu conv_transpose1d Q linear"),
        ({"modules": {"body.*": None, "body.2": Recipe()}}, "conv1d relu Q conv_transpose1d Q linear"),
        ({"modules": {nn.Linear: None}}, "Q conv1d relu Q conv_transpose1d linear"),
        ({"operators": {"conv1d": None}}, "conv1d relu Q conv_transpose1d Q linear"),
        (
            {"operators": {torch.ops.aten.linear.default: Recipe(activations=Activations(dynamic=True))}},
            "Q conv1d relu Q conv_transpose1d T linear",
        ),
    ],
)
def test_settings_by_module_and_operator(settings, expected):
    recipe = Recipe(activations=Activations(observer=MinMax()), **settings)
    assert outline(quantized(small(), draw(2, 4, 8), recipe)) == expected


def test_dynamic_needs_no_calibration():
    net, (sample,) = small(), draw(2, 4, 8, count=1)
    module = convert(prepare(net, sample, "int8-dynamic"))
    assert outline(module) == "conv1d relu conv_transpose1d T linear"
    assert decibels(net(*sample), module(*sample)) > 40


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: convert(prepare(small(), draw(2, 4, 8)[0])), "seen no data"),
        (lambda: convert(calibrated(small(), [(torch.full((2, 4, 8), torch.nan),)])), "NaN"),
        (lambda: convert(small()), "does not come from"),
        (lambda: prepare(small(), draw(2, 4, 8)[0], "int9"), "int8 or int8-dynamic"),
        (lambda: prepare(small(), draw(2, 4, 8)[0], Recipe(modules={"haed": None})), "'haed'"),
        (lambda: prepare(small(), draw(2, 4, 8)[0], Recipe(operators={"conv2d": None})), "conv1d"),
        (lambda: prepare(quantized(small(), draw(2, 4, 8)), draw(2, 4, 8)[0]), "quantized already"),
        (lambda: Activations(bits=4), "8 or 16"),
        (lambda: Weights(bits=2), "4 or 8"),
        (lambda: Activations(least_scale=0), "positive"),
        (lambda: Activations(signed=False, dynamic=True), "signed"),
        (lambda: Weights(observer=Percentile()), "MseSearch"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ExportError, match=message):
        attempt()


@pytest.mark.parametrize("int32_bias", [False, True])
@pytest.mark.parametrize(
    "layer", [nn.Conv1d(32, 8, 3, bias=False), nn.ConvTranspose1d(32, 8, 3, groups=2), nn.Linear(32, 8)]
)
def test_bias_correction_takes_back_the_shift_of_rounded_weights(layer, int32_bias):
    samples, scores = [(x + 5,) for (x,) in draw(8, 32, 32)], []
    for correct in (False, True):
        recipe = Recipe(activations=Activations(bits=16), int32_bias=int32_bias, bias_correction=correct)
        scores.append(decibels(layer(*samples[0]), quantized(layer, samples, recipe)(*samples[0])))
    assert scores[1] > scores[0] + 3
