import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_matches, assert_runs_like
from torch import nn
from torch.export import Dim

import edgeling
from edgeling import ir


def edge_of(module, *inputs, **options):
    return edgeling.to_edge(torch.export.export(module, inputs, **options))


def test_every_stage_prints_and_runs(target):
    def step(m, x):
        return F.silu(m.norm(m.layer(x))) + m.count.add_(1)

    module = Function(step, layer=nn.Linear(3, 4), norm=nn.LayerNorm(4), count=torch.zeros(1))
    calls = [(torch.randn(n, 3),) for n in (2, 5)]
    edge = edge_of(module, *calls[0], dynamic_shapes=(({0: Dim("n", min=1, max=5)},),))
    text = str(edge)
    for part in (
        "float32[s0, 4] = aten.linear.default(",
        "@layer.weight",
        "# layer",
        "1 <= s0 <= 5",
        "aten.silu",
        "$count",
    ):
        assert part in text
    lowered = edge.lower(target)
    for stage in (edge, lowered, edgeling.load(lowered.to_program().buffer)):
        for _ in range(2):
            assert_runs_like(stage, module, calls)
            stage.reset()
    assert str(edge) == text
    with pytest.raises(edgeling.InputError, match="s0 <= 5"):
        edge(torch.randn(6, 3))


def test_a_pass_in_plain_pytorch(target):
    def hard_gate(x):
        gate = x / 6 + 0.5
        gate.clamp_(0, 1)
        return x * gate

    @ir.rule("aten.silu.default")
    def harden(rewriter, node):
        return edgeling.trace(rewriter, hard_gate, node["self"])

    edge = edge_of(nn.SiLU(), torch.randn(4), dynamic_shapes=({0: Dim("n", max=9)},))
    changed, x = edge.transform([harden, lambda graph: graph]), torch.randn(7) * 4
    assert_matches(changed(x), F.hardswish(x))
    assert_matches(edgeling.load(changed.to_program(target).buffer)(x), F.hardswish(x))
    assert_matches(edge(x), F.silu(x))


def test_a_faulty_pass_is_named():
    def drop_first(graph):
        return ir.Graph(graph.inputs, graph.nodes[1:], graph.outputs)

    edge = edge_of(Function(lambda x: x.sin().cos()), torch.ones(2))
    with pytest.raises(edgeling.ExportError, match=r"drop_first.*before its definition"):
        edge.transform([drop_first])
    with pytest.raises(edgeling.ExportError, match="must return a Graph"):
        edge.transform([lambda graph: None])


def test_instructions_keep_their_origins_through_folding(target):
    module = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Softmax(-1)).eval()
    origins = edgeling.export(module, (torch.randn(1, 2, 3, 3),), target).origins["forward"]
    assert all(origins)
    assert {origin.module for instruction in origins for origin in instruction} == {"0", "1", "2"}
