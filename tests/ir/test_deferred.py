import copy
import pickle

import pytest
import torch
import torch.nn.functional as F

from edgeling.ir import constant
from edgeling.ir.deferred import Deferred, computed, defer


@pytest.fixture
def joined():
    """A deferred tensor, what it stands for, and a list that grows each time that it is computed."""
    parts, runs = [torch.randn(300, 512), torch.randn(400, 512)], []

    def join(tensors):
        runs.extend([] if tensors[0].is_meta else [None])
        return torch.cat(tensors)

    return defer(join, parts), torch.cat(parts), runs


def test_what_passes_ask_of_weights_computes_nothing(joined):
    tensor, expected, runs = joined
    view = constant(tensor).data.T.t()[:, :, None, None].float()
    assert (view.shape, view.dtype, view.device, len(view)) == ((700, 512, 1, 1), torch.float32, expected.device, 700)
    assert view.data_ptr() == tensor.data_ptr() != defer(torch.neg, tensor).data_ptr()
    assert not runs
    assert torch.equal(computed(view), expected[:, :, None, None]) and len(runs) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda weights: F.linear(torch.ones(2, 512), weight=weights),
        lambda weights: torch.ops.aten.mm.default(torch.ones(2, 700), weights),
        lambda weights: torch.stack([weights, weights]),
        lambda weights: weights[[3, 1]],
        lambda weights: weights[5:, None],
        lambda weights: weights.T.contiguous(),
        lambda weights: weights.half(),
        lambda weights: torch.from_numpy(weights.numpy()),
        lambda weights: pickle.loads(pickle.dumps(weights)),
        copy.deepcopy,
    ],
)
def test_any_other_use_gets_the_numbers(joined, use):
    tensor, expected, _ = joined
    result = use(tensor)
    assert not isinstance(result, Deferred) and torch.equal(result, use(expected))


def test_a_small_result_is_computed_at_once():
    result = defer(torch.neg, torch.ones(4))
    assert not isinstance(result, Deferred) and result.tolist() == [-1] * 4
