import pytest
import torch
from harness import Function, assert_matches, check, operators
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.export import Dim

import edgeling


@st.composite
def convolutions(draw):
    rank, transposed = draw(st.sampled_from([1, 2, 2, 2, 3])), draw(st.sampled_from([False, False, True]))
    groups = draw(st.sampled_from([1, 1, 1, 2, 3, 20]))
    channels, columns = (groups * draw(st.integers(1, 70 // groups)) for _ in range(2))
    kernel, stride, dilation, padding = (
        [draw(st.integers(low, high)) for _ in range(rank)] for low, high in ((1, 5), (1, 3), (1, 2), (0, 3))
    )
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    least = [2 * p + 1 if transposed else max(1, span - 2 * p) for span, p in zip(spans, padding, strict=True)]
    sizes = [low + draw(st.integers(0, (150, 14, 3)[rank - 1])) for low in least]
    extra = {"output_padding": [draw(st.integers(0, s - 1)) for s in stride]} if transposed else {}
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{rank}d")
    options = {"groups": groups, "dilation": dilation, "bias": draw(st.booleans()), **extra}
    return kind(channels, columns, kernel, stride, padding, **options), (draw(st.integers(1, 3)), channels, *sizes)


@pytest.mark.parametrize("target", ["cpu", "portable"])
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.lists(convolutions(), min_size=16, max_size=16), st.integers(1, 3))
def test_random_convolutions(target, cases, threads):
    layers = nn.ModuleList(layer for layer, _ in cases)
    module = Function(lambda m, *xs: [layer(x) for layer, x in zip(m.layers, xs, strict=True)], layers=layers)
    check(module, tuple(torch.randn(shape) for _, shape in cases), target=target, threads=threads)


@pytest.mark.parametrize(
    ("layer", "kernel"),
    [
        (nn.Conv2d(6, 8, (5, 1), (2, 3), (3, 0), (2, 4)), (1, 5)),
        (nn.Conv2d(6, 6, (3, 1), groups=6), (1, 3)),
        (nn.ConvTranspose2d(6, 4, (4, 1), (2, 1), (1, 0), (1, 0)), (1, 2)),
        (nn.Conv2d(6, 8, (3, 1), (1, 3), (0, 1)), (3, 1)),  # Its one column of results comes from the padding.
        (nn.Conv2d(6, 8, (3, 1), padding=1), (3, 1)),
    ],
    ids=repr,
)
def test_an_image_of_one_column_runs_as_a_line(layer, kernel):
    calls = [(torch.randn(2, 6, length, 1),) for length in (20, 11, 40)]
    check(layer.eval(), *calls, dynamic_shapes=({2: Dim("length", min=9, max=40)},))
    nodes = edgeling.to_edge(torch.export.export(layer, calls[0])).lower("cpu").graph.nodes
    assert [tuple(node["kernel"]) for node in nodes if node.operator.name == "edgeling.conv2d.default"] == [kernel]


@pytest.mark.parametrize("size", [6, 21])
def test_winograd_keeps_nan_and_infinity_in_their_windows(size):
    clean = torch.randn(1, 32, size, size)
    spoiled = [clean.clone() for _ in range(3)]
    spoiled[0][0, 3, 2, 3], spoiled[1][0, 31, 0, size - 1], spoiled[2][0, 0, 4, 4] = torch.nan, torch.inf, -torch.inf
    with torch.backends.mkldnn.flags(enabled=False):
        check(nn.Conv2d(32, 48, 3, padding=1).eval(), (clean,), *((x,) for x in spoiled), (clean,), threads=2)


def test_low_memory_keeps_no_transformed_weights():
    layer, x = nn.Conv2d(64, 64, 3, padding=1).eval(), torch.randn(1, 64, 24, 24)
    buffer = edgeling.export(layer, (x,)).buffer
    fast, small = edgeling.load(buffer, threads=1), edgeling.load(buffer, threads=1, low_memory=True)
    assert fast.memory.allocated_bytes - small.memory.allocated_bytes >= 4 * layer.weight.nbytes
    assert_matches(small(x), layer(x).detach())


def test_dynamic_images_need_no_memory_beyond_that_taken_at_load(target):
    net = nn.Sequential(
        nn.Conv2d(3, 24, 3, 2, 1), nn.Conv2d(24, 24, 3, padding=1), nn.Conv2d(24, 24, 5, groups=24, padding=2)
    ).eval()
    dims = ({0: Dim("n", min=1, max=3), 2: Dim("h", min=6, max=64), 3: Dim("w", min=6, max=64)},)
    images = [(torch.randn(n, 3, h, w),) for n, h, w in ((2, 16, 20), (1, 6, 64), (3, 64, 64), (1, 63, 7), (1, 64, 64))]
    model = edgeling.load(check(net, *images, target=target, dynamic_shapes=dims, threads=2).buffer, threads=2)
    taken = model.memory
    for image in images:
        model(*image)
    assert model.memory == taken


def test_weights_that_are_inputs_use_the_general_kernel():
    draw = lambda: (torch.randn(2, 16, 9, 9), torch.randn(20, 16, 3, 3), torch.randn(20))  # noqa: E731
    assert operators(check(torch.conv2d, draw(), draw())) == ["aten::convolution.out"]


def test_upsampling_convolutions_fuse_their_activation():
    net = nn.Sequential(nn.ConvTranspose2d(6, 10, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(10, 4, 2, 2, groups=2)).eval()
    found = operators(check(net, (torch.randn(2, 6, 5, 7),)))
    assert found.count("edgeling::conv2d.out") == 2 and "aten::relu.out" not in found


def test_taps_that_only_meet_padding_are_not_stored():
    wide = nn.Conv2d(64, 64, 3, padding=12, dilation=12).eval()
    assert len(check(wide, (torch.randn(1, 64, 12, 12),)).buffer) < wide.weight.nbytes / 6
    layers = nn.ModuleList(
        nn.Conv2d(2, 3, 5, stride, padding, dilation)
        for stride in (1, 2, 3)
        for padding, dilation in ((2, 1), (7, 1), (6, 3), (9, 3))
    )
    module = Function(lambda m, *xs: [layer(x) for layer in m.layers for x in xs], layers=layers)
    check(module, (torch.randn(1, 2, 1, 2), torch.randn(1, 2, 3, 4)))
