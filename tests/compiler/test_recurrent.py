import pytest
import torch
from harness import Function, check, operators
from torch import nn
from torch.export import Dim

import edgeling


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        lambda: nn.LSTM(3, 4, batch_first=True, bias=False, proj_size=2),
        lambda: nn.GRU(3, 4, 2, batch_first=True, bidirectional=True, dropout=0.5),
        lambda: nn.RNN(3, 4, batch_first=True),
    ],
    ids=["lstm", "projected", "gru", "rnn"],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_any_batch_and_length(build, target):
    shapes = ({0: Dim("batch", min=1, max=3), 1: Dim("length", min=1, max=50)},)
    inputs = [(torch.randn(batch, length, 3),) for batch, length in ((2, 5), (1, 1), (3, 50))]
    check(build().eval(), *inputs, dynamic_shapes=shapes, target=target)


def test_state_passed_in_without_a_batch(target):
    module = Function(lambda m, x, h, c: m.lstm(x, (h, c)), lstm=nn.LSTM(3, 4))
    check(module, (torch.randn(5, 3), torch.randn(1, 4), torch.randn(1, 4)), target=target)


def test_the_program_does_not_grow_with_the_length(target):
    layer = nn.GRU(3, 4).eval()
    short, long = (check(layer, (torch.randn(length, 2, 3),), target=target) for length in (4, 400))
    assert operators(short) == operators(long)


def test_a_program_that_the_user_captured():
    layer, x = nn.LSTM(3, 4).eval().requires_grad_(False), torch.randn(5, 2, 3)
    with pytest.warns(UserWarning, match="_flat_weights"):
        edge = edgeling.to_edge(torch.export.export(layer, (x,)))
    assert "aten.lstm.input" in str(edge)
    torch.testing.assert_close(edgeling.load(edge.to_program().buffer)(x), layer(x))
