import itertools
import math

import pytest
import torch
from ops.functions import agree, compiled
from torch.nn import functional

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
DTYPES = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *FLOATS)
EXTREMES = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 1e-30, 1e30, -90.0])


@pytest.mark.parametrize("shape", [(4,), ()])
def test_every_pair_of_dtypes_promotes_as_in_pytorch(shape):
    left = [torch.tensor([0, 1, 100, 127]).to(dtype) for dtype in DTYPES]
    right = [torch.full(shape, 257.3 if dtype in FLOATS else 300).to(dtype) for dtype in DTYPES]

    def pairs(left, right):
        return [(a * b, a < b) for a, b in itertools.product(left, right)]

    agree(pairs, left, right)


def test_python_numbers_promote_as_in_pytorch():
    def mix(tensors):
        return [(x + n, x / n, x >= n, x.pow(n * 2)) for x in tensors for n in (True, 3, 0.1)]

    agree(mix, [torch.tensor([0.1, 1, 3, 100]).to(dtype) for dtype in DTYPES])


def test_a_number_is_not_rounded_to_float16_before_it_scales():
    agree(lambda x: (x * 1e5, x / 1e5, x.mul(torch.tensor(1e5))), torch.tensor([0.01, 0.5]).half())


def test_functions_of_nan_and_infinity():
    names = (
        "abs neg sign ceil floor round trunc exp log log1p sqrt rsqrt reciprocal isnan isinf logit tanh sigmoid relu"
    )
    activations = (functional.leaky_relu, functional.elu, functional.hardtanh, functional.hardsigmoid, functional.silu)
    agree(lambda x: [getattr(x, name)() for name in names.split()] + [f(x) for f in activations], EXTREMES)


def test_pairs_of_nan_and_infinity(target):
    names = "add mul div maximum minimum atan2 hypot pow floor_divide eq ne lt ge clamp_min logical_and"
    agree(lambda a, b: [getattr(a, name)(b) for name in names.split()], EXTREMES[:, None], EXTREMES, target=target)


def test_integers_wrap_around_and_shift_past_their_width():
    def overflow(tensors):
        return [(x + x, x * x, -x, x.abs(), x << count, x >> count, x << 3, x >> 3) for x, count in tensors]

    counts = torch.tensor([0, 1, 7, 8, 31, 32, 63, 64, -1])[:, None]
    ranges = {dtype: torch.iinfo(dtype) for dtype in (torch.uint8, torch.int8, torch.int32, torch.int64)}
    agree(overflow, [(torch.tensor([r.min, r.max, 5], dtype=dtype), counts.to(dtype)) for dtype, r in ranges.items()])


def test_the_least_integer_divides_by_minus_one():
    least, minus_one = torch.tensor([-(2**63)]), torch.tensor([-1])
    quotient, rest = compiled(lambda a, b: (a // b, a % b), least, minus_one)(least, minus_one)
    assert (quotient.item(), rest.item()) == (-(2**63), 0)


@pytest.mark.parametrize("threads", [1, 3])
def test_broadcasting_over_short_long_and_repeated_rows(threads):
    shapes = [
        ((70001,), ()),
        ((9, 4099), (4099,)),
        ((9, 4099), (9, 1)),
        ((12007, 3), (3,)),
        ((12007, 3), (12007, 1)),
        ((5, 1, 211, 7), (1, 6, 1, 7)),
        ((3, 1, 130), (101, 1)),
    ]
    pairs = [
        (torch.randn(a), torch.randn(b).mul(9).to(dtype)) for a, b in shapes for dtype in (torch.float32, torch.int8)
    ]
    agree(lambda pairs: [(a - b, b > a) for a, b in pairs], pairs, exactly=True, threads=threads)


def test_a_reduction_casts_before_it_folds():
    def reduce(x):
        return [fold(x, 1, dtype=dtype) for fold in (torch.sum, torch.prod) for dtype in (torch.bool, torch.int8)]

    agree(reduce, torch.tensor([[0.5, 0.25], [1, -1], [0, 0], [100.5, 100.5]]))
