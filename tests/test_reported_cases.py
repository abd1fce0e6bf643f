"""Small models of the kinds that users of edge runtimes have reported as wrong or refused."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import Function, check
from torch import nn
from torch.export import Dim


def draws(*shape, count=3, transform=lambda x: x):
    return [(transform(torch.randn(shape)),) for _ in range(count)]


def channels_last(x):
    return x.to(memory_format=torch.channels_last)


def test_image_layouts_after_a_contiguous_export(target):
    decoded = torch.rand(6, 5, 3).permute(2, 0, 1)[None]
    inputs = [(torch.rand(1, 3, 6, 5),), (channels_last(torch.rand(1, 3, 6, 5)),), (decoded,)]
    check(nn.Conv2d(3, 4, 3).eval(), *inputs, target=target)


def test_transposed_stepped_and_expanded_inputs(target):
    views = [torch.randn(4, 6), torch.randn(6, 4).T, torch.randn(4, 12)[:, ::2], torch.randn(6).expand(4, 6)]
    check(nn.Linear(6, 3).eval(), *((view,) for view in views), target=target)


def test_spatial_mean_of_a_channels_last_convolution(target):
    module = Function(lambda m, x: m.conv(x).sigmoid().mean((-2, -1)), conv=nn.Conv2d(3, 6, 3))
    check(module, *draws(2, 3, 8, 6, transform=channels_last), target=target)


def test_depthwise_convolution_with_channels_last_weights(target):
    module = channels_last(nn.Sequential(nn.Conv2d(4, 4, 3, groups=4), nn.Conv2d(4, 6, 1))).eval()
    check(module, *draws(1, 4, 7, 6, transform=channels_last), target=target)


def test_a_buffer_starts_from_its_value(target):
    module = Function(lambda m, x: x - m.level.mul_(0.75).add_(x * 0.25), level=torch.full((6,), 3.0))
    check(module, *draws(6, count=4), target=target)


def test_a_write_to_part_of_an_input(target):
    def scale_rows(x):
        x[1:3] *= -2.0
        return x + 1.0

    check(scale_rows, *draws(4, 3), target=target)


def test_one_permutation_feeds_two_outputs(target):
    check(lambda x: ((moved := x.permute(0, 2, 1)).flatten(1), moved.sum(1)), *draws(3, 4, 6), target=target)


def test_a_result_of_cond_outlives_the_next_cond(target):
    def scale_by_size(v):
        return torch.cond(v.sum() > 100, lambda u: u * 5.0, lambda u: u * 7.0, (v,))

    def two_choices(x):
        positive = x.sum() > 0
        shifted = torch.cond(positive, lambda v: v + 1.0, lambda v: v - 1.0, (x,))
        return shifted, torch.cond(positive, scale_by_size, lambda v: v * -3.0, (shifted,))

    check(two_choices, (torch.rand(4),), (-torch.rand(4),), (torch.rand(4) + 50,), target=target)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=True), (1, 2, 6, 8)),
        (lambda: nn.MaxPool2d(2, 2, ceil_mode=True), (1, 3, 7, 9)),
        (lambda: nn.ConvTranspose2d(2, 3, (3, 2), (2, 1), (2, 1), dilation=(3, 2)), (1, 2, 6, 7)),
        (lambda: nn.ConvTranspose2d(5, 1, 3, stride=2), (2, 5, 4, 6)),
        (lambda: Function(lambda x: F.pad(x, (1, -2, -1, 1))), (2, 4, 6)),
        (lambda: Function(lambda m, x: F.prelu(x, m.slope), slope=torch.rand(4)), (1, 4, 6, 5)),
        (lambda: Function(lambda x: torch.fft.rfft(x).abs().square()), (3, 16)),
        (lambda: Function(lambda m, x: torch.bucketize(x, m.edges), edges=torch.linspace(-1, 1, 6)), (3, 4)),
    ],
    ids=["avg_ceil", "max_ceil", "deconv_dilated", "deconv_one_output", "crop", "prelu", "rfft", "bucketize"],
)
def test_single_layers(build, shape, target):
    check(build().eval(), *draws(*shape), target=target)


def test_integer_division_with_either_sign(target):
    def quotients(a, b):
        return a // b, torch.div(a, b, rounding_mode="trunc"), a % b, a.float() // b

    inputs = [(torch.randint(-40, 40, (5, 4)), torch.tensor([3, -3, 7, -2])) for _ in range(3)]
    check(quotients, *inputs, target=target)


def test_nan_and_infinity_pass_through_limits(target):
    x, y = torch.randn(2, 2, 8)
    x[0, 1], x[1, 2], x[1, 5], y[0, 6] = math.nan, math.inf, -math.inf, math.nan
    finite = (torch.randn(2, 8), torch.randn(2, 8))
    check(lambda a, b: (a.relu(), a.clamp(-1.0, 1.0), torch.maximum(a, b)), finite, (x, y), target=target)


def test_attention_masked_with_minus_infinity(target):
    inputs = [(torch.randn(1, 5, 4), torch.ones(5, 5, dtype=torch.bool).tril()) for _ in range(3)]
    check(lambda x, seen: (x @ x.mT).masked_fill(~seen, -math.inf).softmax(-1) @ x, *inputs, target=target)


def test_float16_norms_whose_squares_overflow(target):
    inputs = draws(1, 4, 64, transform=lambda x: (x * 400).half())
    check(lambda x: (F.layer_norm(x, (64,)), F.group_norm(x, 2)), *inputs, target=target)


def test_an_encoder_of_any_length(target):
    def encode(m, x):
        hidden = m.project(x).relu()
        return hidden.reshape(x.shape[0], 2, 4).transpose(0, 1).softmax(-1), hidden.mean(0)

    inputs = [(torch.randn(length, 6),) for length in (7, 2, 32, 9)]
    shapes = ({0: Dim("length", min=2, max=32)},)
    check(Function(encode, project=nn.Linear(6, 8)), *inputs, dynamic_shapes=shapes, target=target)


def test_boxes_beside_scores_in_float(target):
    def head(m, x):
        return torch.cat((m.box(x).sigmoid() * 640.0, m.score(x).sigmoid()), -1)

    check(Function(head, box=nn.Linear(8, 4), score=nn.Linear(8, 3)), *draws(16, 8), target=target)


def test_an_additive_mask_of_the_least_float(target):
    module = Function(
        lambda m, x, mask: (m.q(x) @ m.k(x).mT + mask).softmax(-1) @ x, q=nn.Linear(8, 8), k=nn.Linear(8, 8)
    )
    mask = torch.full((6, 6), torch.finfo(torch.float32).min).triu(1)
    check(module, *((torch.randn(1, 6, 8), mask) for _ in range(3)), target=target)
