"""What PyTorch's decompositions took apart is put together again, and nothing that only looks like it."""

import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_matches, check, operators

import edgeling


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
