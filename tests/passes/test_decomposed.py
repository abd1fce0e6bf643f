"""What PyTorch's decompositions took apart is put together again, and nothing that only looks like it."""

import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_matches, check, operators
from torch import nn

import edgeling

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes", "ignore:LSTM with projections")


def decomposed(function, *inputs):
    """The operators that the function runs as, once it has been through core ATen and compared."""
    exported = torch.export.export(Function(function), inputs).run_decompositions()
    program = edgeling.export(exported)
    with edgeling.load(program.buffer) as model:
        assert_matches(model(*inputs), function(*inputs))
    return [name.partition("::")[2].partition(".")[0] for name in operators(program)]


@pytest.mark.parametrize(("mode", "kind"), [("reflect", "reflection"), ("replicate", "replication")])
@pytest.mark.parametrize("amounts", [(2, 1), (1, 3, 2, 0), (0, 0, 0, 2), (0, 3, 0, 0)])
def test_edge_padding(mode, kind, amounts):
    count = len(amounts) // 2
    x = torch.randn(2, 3, *(5, 4)[-count:])
    assert decomposed(lambda x: F.pad(x, amounts, mode), x) == [f"{kind}_pad{count}d"]


@pytest.mark.parametrize("index", [[1, 0, 1, 2, 2], [2, 0, 1, 2], [0, 0, 1, 2, 1], [-2, 0, 1, 2], [0, 1, 2, 1, 0, 1]])
def test_other_indexing_stays(index):
    program = check(lambda x: x[:, :, torch.tensor(index)], (torch.randn(2, 2, 3),))
    assert not any("pad" in name for name in operators(program))


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"attn_mask": torch.arange(20).view(4, 5) > 6}])
def test_attention(batch, options):
    operands = torch.randn(*batch, 1, 4, 8), torch.randn(*batch, 1, 5, 8), torch.randn(*batch, 1, 5, 6)
    assert decomposed(lambda *inputs: F.scaled_dot_product_attention(*inputs, **options), *operands).count("attention")


@pytest.mark.parametrize("factor", [2, 3])
def test_a_pixel_shuffle_between_layers_stays_channels_last(factor):
    first, second = torch.randn(4 * factor**2, 3, 3, 3), torch.randn(5, 4, 3, 3)

    def enlarge(x):
        return F.conv2d(F.pad(F.pixel_shuffle(F.conv2d(x, first), factor), (1, 1, 1, 1), "reflect"), second)

    x = torch.randn(2, 3, 6, 7)
    whole = [name.partition("::")[2].partition(".")[0] for name in operators(check(enlarge, (x,)))]
    assert decomposed(enlarge, x) == whole


@pytest.mark.parametrize("split", [(2, 2, 2, 3, 4, 5), (2, 3, 2, 2, 5, 4), (1, 6, 2, 2, 4, 5)])
def test_other_permutations_of_six_dimensions_stay(split):
    check(
        lambda x: x.view(split).permute(0, 1, 4, 2, 5, 3).reshape(split[0], split[1], -1), (torch.randn(2, 12, 4, 5),)
    )


RECURRENT = {
    "lstm": (lambda: nn.LSTM(4, 8, batch_first=True), 1),
    "deep lstm": (lambda: nn.LSTM(4, 5, num_layers=2, bidirectional=True), 4),
    "lstm without biases": (lambda: nn.LSTM(4, 8, bias=False), 1),
    "gru": (lambda: nn.GRU(4, 8, bidirectional=True), 2),
    "tanh": (lambda: nn.RNN(4, 8), 1),
    "relu": (lambda: nn.RNN(4, 8, nonlinearity="relu"), 1),
    "projected lstm": (lambda: nn.LSTM(4, 8, proj_size=3), 0),
}


def unrolled(module, *inputs):
    """With its linear layers whole, as XNNPACK has them."""
    table = torch.export.default_decompositions()
    del table[torch.ops.aten.linear.default]
    program = edgeling.export(torch.export.export(module.eval(), inputs).run_decompositions(table))
    with edgeling.load(program.buffer) as model, torch.no_grad():
        assert_matches(model(*inputs), module(*inputs))
    return [name.partition("::")[2].partition(".")[0] for name in operators(program)]


@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_layer(name):
    make, loops = RECURRENT[name]
    found = unrolled(make(), torch.randn(4, 4, 4))
    assert found.count("recurrence") == loops
    assert not loops or found.count("slice_copy") <= 3 * loops  # The first row, the others, and the last state.


def test_a_recurrent_layer_whose_last_state_starts_another():
    def encode_and_decode(m, x):
        _, carried = m.encoder(x)
        return m.decoder(x, carried)

    module = Function(encode_and_decode, encoder=nn.LSTM(4, 8), decoder=nn.LSTM(4, 8))
    assert unrolled(module, torch.randn(5, 1, 4)).count("recurrence") == 2


@pytest.mark.parametrize(
    ("times", "layers", "loops"),
    [((0, 1, 2, 3), "aaaa", 1), ((0, 1, 2, 3), "aabb", 2), ((0, 1, 2, 3), "abab", 0), ((0, 2, 1, 3), "aaaa", 0)],
)
def test_steps_join_only_in_order_and_with_the_same_weights(times, layers, loops):
    def steps(m, rows, state):
        states = []
        for time, name in zip(times, layers, strict=True):
            state = (getattr(m, name)(state) + rows[time : time + 1]).tanh()
            states.append(state)
        return torch.cat(states[::2]), torch.cat(states[::-1]), torch.cat((torch.cat(states[:2]), *states[2:]))

    module = Function(steps, a=nn.Linear(8, 8), b=nn.Linear(8, 8))
    assert unrolled(module, torch.randn(4, 3, 8), torch.randn(1, 3, 8)).count("recurrence") == loops
    assert unrolled(module, torch.randn(4, 1, 8), torch.randn(1, 3, 8)).count("recurrence") == 0
