"""What the importer must get right beyond copying a call's arguments."""

import pytest
import torch
from harness import Function, check

import edgeling


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64]
)
def test_python_numbers_keep_promotion_and_precision(dtype, target):
    def compute(x):
        return x + 3, x + 0.1, x * 1e-5, x * 0.1, x / 70000, x * True, x // 2, 2 - x, x + 300, x > 2.5

    x = (torch.rand(32) * 100).to(dtype)
    model = edgeling.load(edgeling.export(Function(compute), (x,), target).buffer)
    torch.testing.assert_close(model(x), compute(x), rtol=0, atol=0)


def test_a_tensor_without_dimensions_does_not_promote(target):
    inputs = (
        torch.randn(3),
        torch.tensor(0.1, dtype=torch.float64),
        torch.arange(3, dtype=torch.int8),
        torch.tensor(3),
    )
    check(lambda x, wide, small, count: (x * wide, small + count, small * wide), inputs, target=target)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.as_strided((2, 2), (1, 3), 1),
        lambda x: x.T.as_strided((3, 2), (2, 1)),
        lambda x: x[1:, 1:].as_strided((2, 5), (1, 1)),
        lambda x: (x.T + 1).as_strided((5,), (2,)),
        lambda x: x[:, :1].T.contiguous().as_strided((2,), (2,)),
    ],
    ids=["plain", "transposed", "beyond_a_slice", "laid_out_like_a_transpose", "copied"],
)
def test_as_strided_addresses_pytorchs_memory(function, target):
    check(function, (torch.randn(3, 4),), target=target)


def test_writes_through_views(target):
    def fill(x):
        y = torch.empty(4, 4)
        y[:2] = x
        y[2:].T.copy_(x.T * 2)
        y.diagonal().add_(1)
        return y

    check(fill, (torch.randn(2, 4),), target=target)


def test_blocks_without_gradients_or_with_autocast(target):
    def compute(x):
        with torch.enable_grad():
            y = x.sin()
        with torch.autocast("cpu", enabled=False):
            return y.detach() * 2

    check(compute, (torch.randn(3),), target=target)


def test_failures_on_data_are_errors(target):
    module = Function(lambda x, at, divisor: x[at] // divisor)
    x, one = torch.arange(4), torch.tensor([1])
    model = edgeling.load(edgeling.export(module, (x, one, one), target).buffer)
    with pytest.raises(edgeling.InputError, match="range"):
        model(x, one * 4, one)
    with pytest.raises(edgeling.InputError, match="zero"):
        model(x, one, one * 0)
    assert model(x, one * 3, one * 2).tolist() == [1]
