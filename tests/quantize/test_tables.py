"""Large embedding tables are stored as int8, with a scale for each row."""

import pytest
import torch
from harness import TARGETS, Function, sqnr
from torch import nn
from torch.export import Dim

import edgeling
from edgeling.devtools import check
from edgeling.quantize import Activations, Recipe

ROWS, WIDTH = 8192, 32
DYNAMIC = Activations(dynamic=True)


def encoder(rows=ROWS):
    """Its rows differ a millionfold in size, and the first is zero."""
    table = nn.Embedding(rows, WIDTH, padding_idx=0)
    table.weight.data *= torch.logspace(-3, 3, rows)[:, None]
    return Function(lambda m, ids: (m.table(ids), m.head(m.table(ids))), table=table, head=nn.Linear(WIDTH, 8))


def tokens(count=6, rows=ROWS):
    return (torch.linspace(0, rows - 1, count).long()[None],)


def report(program):
    return edgeling.load(program.buffer).metadata["quantization"]["forward"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("recipe", ["int8", "int8-dynamic"])
def test_each_row_is_within_half_of_its_own_step(recipe, target):
    module, shapes = encoder(), (({1: Dim("n", min=1, max=64)},),)
    program = edgeling.export(module, tokens(), target, shapes, recipe, [tokens()])
    model = edgeling.load(program.buffer)
    assert len(program.buffer) < ROWS * (WIDTH + 4) * 1.05
    assert report(program)["tables"] == ["table"]
    for call in (tokens(1), tokens(64)):
        exact = module(*call)[0]
        assert ((model(*call)[0] - exact).abs() <= exact.abs().amax(-1, keepdim=True) / 253.9).all()
    measured = sqnr(module(*tokens())[0], model(*tokens())[0])
    assert report(program)["sqnr"]["output[0]"] == pytest.approx(measured, abs=0.01)
    with pytest.raises(edgeling.InputError):
        model(torch.tensor([[ROWS]]))


def test_a_model_that_is_only_a_table_passes_the_check():
    module, ids = nn.Embedding(ROWS, WIDTH).eval(), (tokens()[0].int(),)
    program = edgeling.export(module, ids, quantize="int8-dynamic")
    assert len(program.buffer) < ROWS * WIDTH * 2
    assert check(program, module, [ids]).passed


@pytest.mark.parametrize(
    ("rows", "recipe"),
    [
        (ROWS // 2, "int8-dynamic"),
        (ROWS, Recipe(activations=DYNAMIC, modules={nn.Embedding: None})),
        (ROWS, Recipe(activations=DYNAMIC, min_sqnr=80)),
    ],
)
def test_tables_that_stay_exact(rows, recipe):
    module, ids = encoder(rows), tokens(rows=rows)
    program = edgeling.export(module, ids, quantize=recipe)
    assert not report(program)["tables"]
    assert torch.equal(edgeling.load(program.buffer)(*ids)[0], module(*ids)[0])


@pytest.mark.parametrize(("modules", "tables"), [({}, ["table"]), ({"head": None}, [])])
def test_a_table_that_is_also_a_layers_weights_follows_that_layer(modules, tables):
    table, head = nn.Embedding(ROWS, WIDTH), nn.Linear(WIDTH, ROWS, bias=False)
    head.weight = table.weight
    module = Function(lambda m, ids: m.head(m.mix(m.table(ids))), table=table, mix=nn.Linear(WIDTH, WIDTH), head=head)
    program = edgeling.export(module, tokens(), quantize=Recipe(activations=DYNAMIC, modules=modules))
    assert report(program)["tables"] == tables
    assert sqnr(module(*tokens()), edgeling.load(program.buffer)(*tokens())) > 35
