"""Weights that another tool rounded to 4 bits in groups, on inputs that are rounded row by row."""

import pytest
import torch
from harness import Function, assert_matches, check, operators
from kernel_zoo import FourBitLayer
from torch.export import Dim

import edgeling

ROUND, MULTIPLY = "edgeling::quantize_rows.out", "edgeling::quantized_grouped_linear.out"


def on_levels(*shape, zero_point=40):
    """Rows that 256 levels hold exactly, so that no element lies between two."""
    levels = torch.randint(256, shape)
    levels[..., 0], levels[..., 1] = 0, 255
    return (levels - zero_point) / 64


@pytest.mark.parametrize(("depth", "columns", "group"), [(64, 1, 32), (96, 37, 32), (256, 48, 128), (2048, 70, 64)])
@pytest.mark.parametrize("bias", [True, False])
def test_any_number_of_rows(depth, columns, group, bias):
    counts = {5: 40, 1: 0, 2: 255, 70: 128}
    calls = [(on_levels(2, count, depth, zero_point=zero_point),) for count, zero_point in counts.items()]
    shapes = ({1: Dim("rows", min=1, max=70)},)
    program = check(FourBitLayer(depth, columns, group, bias), *calls, dynamic_shapes=shapes, threads=2, decibels=110)
    assert operators(program) == [ROUND, MULTIPLY]


def test_layers_share_the_rounding_of_their_input_and_take_a_residual():
    module = Function(lambda m, x: m.a(x) * (x + m.b(x)), a=FourBitLayer(64, 64), b=FourBitLayer(64, 64))
    x = on_levels(3, 64)
    names = operators(check(module, (x,), decibels=110))
    assert (names.count(ROUND), names.count(MULTIPLY), len(names)) == (1, 2, 4)
    assert_matches(edgeling.to_edge(torch.export.export(module, (x,))).lower("cpu")(x), module(x), decibels=110)


def test_a_row_that_is_not_finite_spoils_only_its_own_results():
    layer, x = FourBitLayer(64, 20), on_levels(4, 64)
    x[1, 7], x[2, 40] = torch.nan, torch.inf
    result = edgeling.load(edgeling.export(layer, (on_levels(4, 64),)).buffer)(x)
    assert result[1:3].isnan().all()
    assert_matches(result[::3], layer(x[::3]), decibels=110)


def test_groups_that_the_blocks_cannot_hold_take_another_kernel():
    finer_scales = FourBitLayer(64, 20)
    finer_scales.scales *= 1.001
    for layer in (finer_scales, FourBitLayer(64, 20, group=16)):
        assert MULTIPLY not in operators(check(layer, (on_levels(3, 64),), decibels=110))
