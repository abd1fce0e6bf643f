import pytest
import torch
import torch.nn.functional as F
from quantize.graphs import Net, calibrated, calls, decibels, draw, outline, quantized
from torch import nn

from edgeling.models.randomize import randomize
from edgeling.quantize import Activations, MinMax, Recipe

STATIC = Recipe(activations=Activations(observer=MinMax()))


def convolutions(count, channels=4):
    return {name: nn.Conv2d(channels, channels, 3, padding=1) for name in "abcd"[:count]}


def residual(m, x):
    x = m.a(x).relu_()
    y = m.norm(m.c(F.hardswish(m.b(x))))
    y += x
    return m.d(F.max_pool2d(y.relu_(), 2))


def test_no_observer_splits_a_layer_from_its_add_and_activation():
    net, samples = Net(residual, norm=nn.BatchNorm2d(4), **convolutions(4)), draw(2, 4, 8, 8)
    randomize(net, samples[0])
    module = quantized(net, samples, STATIC)
    assert outline(module) == "Q conv2d relu Q conv2d hardswish Q conv2d add relu Q max_pool2d Q conv2d"
    before, after = (node.args[1:] for node in calls(module, "quantize_per_tensor")[-2:])
    assert before == after
    assert decibels(net(*samples[0]), module(*samples[0])) > 35


def test_without_fusion_every_operator_is_observed():
    net = Net(residual, norm=nn.BatchNorm2d(4), **convolutions(4))
    module = quantized(net, draw(2, 4, 8, 8), Recipe(activations=STATIC.activations, fuse=False))
    assert outline(module) == "Q conv2d relu Q conv2d Q hardswish Q conv2d Q add relu Q max_pool2d Q conv2d Q"


def test_operators_between_layers_stay_in_integers():
    def mix(m, x):
        gated = m.a(x) * m.b(x).sigmoid()
        return m.d(torch.cat([F.avg_pool2d(gated, 3, 1, 1), m.c(x)], 2))

    module = quantized(Net(mix, **convolutions(4)), draw(2, 4, 8, 8), STATIC)
    assert outline(module) == "Q conv2d Q conv2d sigmoid Q mul Q avg_pool2d Q conv2d Q cat Q conv2d"
    assert len({node.args[1:] for node in calls(module, "quantize_per_tensor")[-3:]}) == 1


def test_a_transformers_residual_stream_stays_float():
    def block(m, x):
        x = m.norm(x)
        return x + m.drop(m.down(F.gelu(m.up(x))))

    net = Net(block, norm=nn.LayerNorm(16), up=nn.Linear(16, 32), down=nn.Linear(32, 16), drop=nn.Dropout())
    module = quantized(net, draw(2, 5, 16), STATIC)
    assert outline(module) == "layer_norm Q linear gelu Q linear add"
    assert calls(module, "add")[0].args[0] is calls(module, "layer_norm")[0]


@pytest.mark.parametrize(("outlier", "expected"), [(1, "Q linear"), (100, "T linear")])
def test_tokens_get_their_own_scales_only_where_that_helps(outlier, expected):
    samples = [(torch.rand(16, 64) * torch.tensor([outlier] + [1] * 15)[:, None],) for _ in range(4)]
    net = nn.Linear(64, 8, bias=False)
    module = quantized(net, samples)
    assert outline(module) == expected
    assert decibels(net(*samples[0])[1:], module(*samples[0])[1:]) > 38


@pytest.mark.parametrize("fill", [-1e4, -1e9, torch.finfo(torch.float32).min, -torch.inf])
def test_masks_and_integers_stay_as_they_are(fill):
    def attend(m, ids, mask):
        x = m.table(ids + ids)
        return (m.q(x) @ x.transpose(1, 2) + mask).softmax(-1) @ x

    net = Net(attend, table=nn.Embedding(20, 8), q=nn.Linear(8, 8))
    samples = [(torch.randint(10, (2, 6)), torch.full((6, 6), fill).triu(1)) for _ in range(4)]
    module = quantized(net, samples, Recipe(fuse=False))
    assert "matmul Q add softmax" in outline(module)
    assert decibels(net(*samples[0]), module(*samples[0])) > 25


@pytest.mark.parametrize("fuse", [True, False])
def test_a_concat_of_very_different_ranges_stays_float(fuse):
    def head(m, x):
        return m.tail(torch.cat([m.box(x).sigmoid() * 640, m.score(x).sigmoid()], -1).flatten(0, 1))

    net = Net(head, box=nn.Linear(8, 4), score=nn.Linear(8, 3), tail=nn.Linear(7, 2))
    assert "cat view linear" in outline(quantized(net, draw(2, 8, 8), Recipe(fuse=fuse)))


FOLDED = {
    "grouped transposed": (lambda m, x: m.norm(m.layer(x)), lambda: nn.ConvTranspose2d(4, 6, 3, groups=2), True),
    "layer scale": (lambda m, x: m.norm(m.layer(x)) * m.scale + m.scale, lambda: nn.Conv2d(4, 6, 1, bias=False), True),
    "normalized weight": (
        lambda m, x: m.norm(m.layer(x)),
        lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 6, 1)),
        True,
    ),
    "shared layer": (lambda m, x: torch.stack([m.norm(m.layer(x)), m.layer(x * 2)]), lambda: nn.Conv2d(4, 6, 1), False),
    "result used twice": (lambda m, x: m.norm(y := m.layer(x)) - y, lambda: nn.Conv2d(4, 6, 1), False),
    "scale along the width": (lambda m, x: m.layer(x) * m.scale.flatten(), lambda: nn.Conv2d(4, 6, 1), False),
    "norm across a linear's rows": (lambda m, x: m.norm(m.layer(x.transpose(1, 3))), lambda: nn.Linear(4, 6), False),
    "product with a parameter": (lambda m, x: x @ m.layer.weight.t() + m.layer.bias, lambda: nn.Linear(6, 5), True),
}


@pytest.mark.parametrize("name", FOLDED)
def test_folding_keeps_the_answer_and_the_users_module(name):
    function, layer, folds_whole = FOLDED[name]
    net, samples = Net(function, layer=layer(), norm=nn.BatchNorm2d(6), scale=torch.randn(6, 1, 1)), draw(2, 4, 6, 6)
    randomize(net, samples[0])
    before = {key: value.clone() for key, value in net.state_dict().items()}
    prepared = calibrated(net, samples, STATIC)
    torch.testing.assert_close(prepared(*samples[0]), net(*samples[0]))
    torch.testing.assert_close(dict(net.state_dict()), before, rtol=0, atol=0)
    assert (len(outline(prepared).split()) == 1) == folds_whole
