import pytest
import torch
from harness import Function, check, operators
from torch import nn
from torch.export import Dim
from zoo_decoders import chosen_experts

import edgeling

ROWS = Dim("rows", min=1, max=70)


def experts(columns=48, bias=False):
    return Function(chosen_experts, experts=nn.Linear(70, 5 * columns, bias=bias))


def call(rows):
    return torch.randn(rows, 70), torch.randint(5, (rows, 3))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("recipe", "decibels"), [(None, None), ("fp16", 65), ("int8-grouped", 38), ("int4", 18)])
def test_a_row_pays_only_for_its_experts(recipe, decibels, threads):
    calls = [call(rows) for rows in (4, 1, 70)]
    shapes = ({0: ROWS}, {0: ROWS})
    program = check(experts(), *calls, dynamic_shapes=shapes, quantize=recipe, decibels=decibels, threads=threads)
    assert [name for name in operators(program) if name.endswith(".out")] == ["edgeling::expert_linear.out"]


@pytest.mark.parametrize("module", [experts(columns=20), experts(bias=True)], ids=["part of a panel", "a bias"])
def test_other_layers_are_computed_whole(module):
    assert "aten::gather.out" in operators(check(module, call(4)))


@pytest.mark.parametrize("choice", [-1, 5])
def test_a_choice_out_of_range_is_refused(choice):
    rows, choices = call(2)
    model = edgeling.load(edgeling.export(experts(), (rows, choices)).buffer)
    with pytest.raises(edgeling.EdgelingError, match=f"index {choice} is out of range for 5 experts"):
        model(rows, choices.fill_(choice))


def test_the_layer_that_chooses_stays_in_float():
    def route(m, rows):
        hidden = m.before(rows)
        return chosen_experts(m, hidden, m.router(hidden).softmax(-1)[:, :5].topk(2).indices)

    layers = {"before": nn.Linear(64, 64), "router": nn.Linear(64, 64), "experts": nn.Linear(64, 160, bias=False)}
    program = edgeling.export(Function(route, **layers), (torch.randn(3, 64),), quantize="int8-grouped")
    products = [name for name in operators(program) if "linear" in name]
    assert products == ["edgeling::grouped_linear.out", "edgeling::linear.out", "edgeling::expert_linear.out"]
