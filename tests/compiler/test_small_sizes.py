"""PyTorch traces a dynamic size as 2 or more. At 0 and 1, a program gives eager's answer or refuses."""

import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_matches, check
from torch.export import Dim

import edgeling

pytestmark = pytest.mark.filterwarnings("error:the program will refuse")


def load(function, dims, example=None, **parts):
    example = torch.ones(5, 4) if example is None else example
    return edgeling.load(edgeling.export(Function(function, **parts), (example,), dynamic_shapes=((dims,),)).buffer)


def rows(*counts):
    return [(torch.randn(count, 4),) for count in counts]


def test_slices_that_may_reach_past_the_end():
    def ends(x):
        return x.sum(0) / x[:2].shape[0], x[-3:], x[2:7] * 2

    check(ends, *rows(5, 1, 2, 3, 9), dynamic_shapes=({0: Dim("n", min=1, max=9)},))


def test_a_slice_in_a_program_that_the_user_captured():
    module, shapes = Function(lambda x: x / x[:2].shape[0]), (({0: Dim("n", min=1, max=9)},),)
    with pytest.warns(UserWarning, match="at least 2, as PyTorch assumed that for the slice"):
        program = edgeling.export(torch.export.export(module, *rows(5), dynamic_shapes=shapes))
    with pytest.raises(edgeling.InputError, match="2 to 9"):
        edgeling.load(program.buffer)(torch.ones(1, 4))


def test_a_branch_that_changes_the_answer_is_refused_with_its_line():
    def normalize(x):
        if x.shape[0] == 1:  # the same as below for the example's ones
            return x
        return x.softmax(0)

    with pytest.raises(edgeling.ExportError, match=r"shape\[0\] is 1.*test_small_sizes.py:\d+ \(`if x.shape.*min=2"):
        load(normalize, {0: Dim("n", min=1, max=8)})


def test_a_branch_that_only_saves_work_is_accepted():
    check(lambda x: x.mean(0) if x.shape[0] > 1 else x[0], *rows(3, 1), dynamic_shapes=({0: Dim("n", min=1, max=8)},))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(max=20) if x.shape[0] < 2 else x * 1,
        lambda x: x * len(range(min(x.shape[0], 2))),
        lambda x: (torch._check(x.shape[0] >= 2), x * 2)[1],
    ],
    ids=["large_values", "min", "check"],
)
def test_a_range_that_may_narrow_loses_size_one(function):
    with pytest.warns(UserWarning, match=r"shape\[0\] must be at least 2"):
        model = load(function, {0: Dim.AUTO(max=8)})
    assert_matches(model(x := torch.randn(2, 4)), function(x))
    with pytest.raises(edgeling.InputError, match="2 to 8"):
        model(torch.ones(1, 4))


def test_a_branch_on_two_sizes():
    dims = {0: Dim("n", min=1, max=8), 1: Dim("m", min=1, max=8)}
    for function in (
        lambda x: x + 1 if x.numel() == 1 else -x,
        lambda x: x if x.shape[0] == 1 and x.shape[1] > 6 else -x,
    ):
        with pytest.raises(edgeling.ExportError, match="another path"):
            load(function, dims)


@pytest.mark.parametrize("other", [Dim.AUTO(max=8), 2 * Dim("half", min=1, max=4)], ids=["equal", "derived"])
def test_a_branch_on_a_size_that_is_tied_to_another(other):
    def mix(x, y):
        return (x + y).flip(0) if x.shape[0] > 1 and y.shape[0] > 1 else x - y

    def mix_pairs(x, y):
        return mix(x, y.reshape(-1, 2, 4).sum(1))

    derived = hasattr(other, "root")
    shapes = (({0: other.root if derived else other}, {0: other}),)
    module, inputs = Function(mix_pairs if derived else mix), (torch.ones(3, 4), torch.ones(6 if derived else 3, 4))
    with pytest.raises((edgeling.ExportError, UserWarning), match="another path"):
        edgeling.export(module, inputs, dynamic_shapes=shapes)


def test_a_branch_that_changes_only_the_state():
    def count(m, x):
        result = x + m.total
        m.total.add_(1 if x.shape[0] == 1 else 2)
        return result

    with pytest.raises(edgeling.ExportError, match="another path"):
        load(count, {0: Dim("n", min=1, max=8)}, total=torch.zeros(1))


def test_a_branch_on_zero():
    with pytest.warns(UserWarning, match="must be at least 1"):
        model = load(lambda x: x.mean(0) if x.shape[0] else x.new_zeros(4), {0: Dim("n", max=8)})
    with pytest.raises(edgeling.InputError, match="1 to 8"):
        model(torch.ones(0, 4))


def test_no_rows(target):
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x), x.softmax(0).sum(0)

    check(attend, *rows(5, 0, 1), dynamic_shapes=({0: Dim("n", min=0, max=9)},), target=target)


@pytest.mark.full
def test_the_bounds_survive_quantization():
    module = Function(lambda m, x: m.layer(x if x.shape[0] == 1 else -x), layer=torch.nn.Linear(4, 4))
    with pytest.warns(UserWarning, match="must be at least 2"):
        program = edgeling.export(module, *rows(3), "cpu", (({0: Dim.AUTO(max=8)},),), "int8", rows(3, 4))
    with pytest.raises(edgeling.InputError, match="2 to 8"):
        edgeling.load(program.buffer)(torch.ones(1, 4))


@pytest.mark.parametrize("most", [2, 3])
def test_inputs_that_share_a_dim_are_tried_at_one_size_together(most):
    def masked(x, mask):
        return x * mask[torch.arange(mask.shape[0])].view(x.shape)

    batch = {0: Dim("batch", min=1, max=most)}
    calls = [(torch.randn(size, 3), torch.randn(size, 3)) for size in (2, 1)]
    check(masked, *calls, dynamic_shapes=(batch, batch))


def load_for_images(function, **settings):
    module = Function(function, layer=torch.nn.Conv2d(3, 4, 3, stride=8, padding=1))
    sides = {2: Dim.DYNAMIC(min=2, max=64), 3: Dim.DYNAMIC(min=2, max=64)}
    program = edgeling.export(module, (torch.randn(1, 3, 20, 28),), dynamic_shapes=((sides,),), **settings)
    return module, edgeling.load(program.buffer)


def grid_of(m, x):
    features = m.layer(x)
    lines, columns = torch.meshgrid(*map(torch.arange, features.shape[2:]), indexing="ij")
    return features.flatten(2) + lines.reshape(-1) * columns.reshape(-1)


@pytest.mark.parametrize("recipe", [None, "int8"])
def test_a_feature_map_may_shrink_to_one_pixel(recipe):
    module, model = load_for_images(grid_of, quantize=recipe, calibration=recipe and [torch.randn(1, 3, 64, 64)])
    for size in ((8, 64), (64, 8), (2, 2)):
        x = torch.randn(1, 3, *size)
        torch.testing.assert_close(model(x), module(x), rtol=0, atol=0.1 if recipe else 1e-5)


@pytest.mark.parametrize("recipe", [None, "int8"])
def test_a_model_that_treats_a_single_line_apart_is_refused_there(recipe):
    def branch(m, x):
        features = grid_of(m, x)
        return features if m.layer(x).shape[2] > 1 else -features

    with pytest.warns(UserWarning, match=r"shape\[2\].*must hold"):
        _, model = load_for_images(branch, quantize=recipe, calibration=recipe and [torch.randn(1, 3, 64, 64)])
    assert model(torch.randn(1, 3, 9, 64)).shape == (1, 4, 16)
    with pytest.raises(edgeling.InputError, match="9 to 64"):
        model(torch.randn(1, 3, 8, 64))
