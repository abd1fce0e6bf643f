import numpy as np
import pytest
import torch
from harness import Function
from torch import nn

import edgeling

SHAPE = (2, 3, 4)


class Double(nn.Module):
    def forward(self, pixels):
        return pixels * 2


@pytest.fixture(scope="module")
def model():
    return edgeling.load(edgeling.export(Double().eval(), torch.ones(SHAPE)).buffer)


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def packed_field():
    records = np.zeros(SHAPE, [("flag", "u1"), ("value", "f4")])
    records["value"] = numbers(*SHAPE)
    return records["value"]


@pytest.mark.parametrize(
    "array",
    [
        numbers(*SHAPE),
        numbers(4, 2, 3).transpose(1, 2, 0),
        numbers(*SHAPE)[::-1, :, ::-1],
        numbers(4, 3, 9)[1::2, :, 1::2],
        np.broadcast_to(numbers(3, 1), SHAPE),
        np.asfortranarray(numbers(*SHAPE)),
        numbers(*SHAPE).astype(">f4"),
        packed_field(),
    ],
    ids=["plain", "permuted", "reversed", "stepped", "broadcast", "fortran", "big_endian", "misaligned"],
)
def test_an_array_of_any_layout(model, array):
    result = model(array)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, array * 2)


def test_a_tensor_of_any_kind(model):
    x = torch.randn(SHAPE)
    negative_view = torch.complex(x, x).conj().imag
    for tensor in (x, nn.Parameter(x), negative_view, torch.randn(4, 3, 2).permute(2, 1, 0), x[:1].expand(SHAPE)):
        assert torch.equal(model(tensor), tensor * 2)


def test_results_are_the_callers_own(model):
    first = model(numbers(*SHAPE))
    model(numbers(*SHAPE) + 1)
    np.testing.assert_array_equal(first, numbers(*SHAPE) * 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones(SHAPE), "float64.*float32"),
        (np.ones(SHAPE, np.uint32), "float32.*uint32"),
        (np.full(SHAPE, "a"), "float32.*U1"),
        (torch.ones(2, 3, 5), "dimension 2 is 5.* 4"),
        (torch.ones(24), r"\[24\].*\[2, 3, 4\]"),
        (torch.ones((1,) * 17), "3 dimensions, but got 17"),
        (torch.ones(SHAPE, device="meta"), "on the CPU"),
        (torch.ones(SHAPE).to_sparse(), "dense"),
        (np.ones(SHAPE).tolist(), "float32 tensor or array.*list"),
        (None, "None"),
    ],
    ids=["dtype", "unknown_dtype", "text", "size", "rank", "high_rank", "device", "sparse", "list", "none"],
)
def test_a_wrong_input_is_named(model, given, message):
    with pytest.raises(edgeling.InputError, match=f"input 'pixels': .*{message}"):
        model(given)
    assert model(torch.ones(SHAPE)).sum() == 48


@pytest.mark.parametrize("count", [0, 2])
def test_a_wrong_count(model, count):
    with pytest.raises(edgeling.InputError, match=rf"expected 1 input \(pixels\), but got {count}"):
        model(*[torch.ones(SHAPE)] * count)


def test_an_input_that_cannot_be_written():
    model = edgeling.load(edgeling.export(Function(lambda x, y: x.add_(1) + y), (torch.ones(3), torch.ones(3))).buffer)
    frozen, shared = numbers(3), numbers(4)
    frozen.flags.writeable = False
    for x, y, message in (
        (frozen, numbers(3), "read-only"),
        (torch.ones(1).expand(3), numbers(3), "share memory"),
        (shared[:3], shared[1:], "overlaps"),
    ):
        with pytest.raises(edgeling.InputError, match=message):
            model(x, y)
    assert shared.tolist() == [0, 1, 2, 3]


def test_bfloat16_comes_back_as_float32_in_numpy():
    model = edgeling.load(edgeling.export(Function(lambda x: x.bfloat16()), torch.ones(2)).buffer)
    assert model(np.array([1.001, -3], np.float32)).tolist() == [1, -3]
