import pytest
import torch
from harness import Function, assert_matches, check, operators
from torch import nn

import edgeling


def simplified(module, *inputs):
    edge = edgeling.to_edge(torch.export.export(module, inputs))
    with torch.no_grad():
        assert_matches(edge(*inputs), module(*inputs))
    return [node.operator.name.split(".")[1] for node in edge.graph.nodes]


def randomized(norm):
    for tensor in (norm.running_mean, norm.running_var, *norm.parameters()):
        tensor.data.uniform_(0.5, 2)
    return norm


@pytest.mark.parametrize(
    ("layer", "norm", "shape"),
    [
        (nn.Conv2d(4, 6, 3, groups=2, bias=False), nn.BatchNorm2d(6), (2, 4, 5, 5)),
        (nn.Conv1d(4, 6, 3), nn.BatchNorm1d(6, affine=False), (2, 4, 5)),
        (nn.ConvTranspose2d(4, 6, 3, groups=2), nn.BatchNorm2d(6), (1, 4, 3, 3)),
        (nn.Linear(4, 6), nn.BatchNorm1d(6), (3, 4)),
    ],
)
def test_batch_norm_is_folded(layer, norm, shape):
    assert len(simplified(nn.Sequential(layer, randomized(norm)).eval(), torch.randn(shape))) == 1


def test_batch_norm_stays_where_folding_is_wrong():
    across_rows = nn.Sequential(nn.Linear(4, 4), randomized(nn.BatchNorm1d(4))).eval()
    assert len(simplified(across_rows, torch.randn(2, 4, 4))) == 2
    shared = Function(
        lambda m, x: m.norm(y := m.conv(x)) + y, conv=nn.Conv1d(2, 2, 1), norm=randomized(nn.BatchNorm1d(2))
    )
    assert len(simplified(shared, torch.randn(1, 2, 3))) == 3


def test_constants_are_folded_unless_they_grow():
    module = Function(lambda m, x: x + m.table.exp().flip(0) * torch.arange(4), table=torch.randn(4))
    assert simplified(module, torch.randn(4)) == ["add"]
    program = check(lambda x: x + torch.ones(1000, 1000).tril(), (torch.randn(1000),))
    assert len(program.buffer) < 10_000


def test_a_constant_needs_no_kernel():
    check(Function(lambda m, x: x * torch.linalg.eigvalsh(m.matrix), matrix=torch.eye(3) * 2), (torch.randn(3),))


def test_equal_work_is_done_once_and_unused_work_never():
    assert simplified(Function(lambda x: (x.cos(), x.sin() + x.sin())[1]), torch.randn(3)) == ["sin", "add"]
    assert simplified(Function(lambda x: (1 / (x * 0.0), 1 / (x * -0.0))), torch.ones(3)).count("reciprocal") == 2


def test_changes_of_shape_cost_nothing(target):
    def reshape(x):
        return x.sin().view(6, 1).T.unsqueeze(0).clone().expand(1, 1, 6)[0].cos().view(2, 3).T.T

    assert operators(check(reshape, (torch.randn(2, 3),), target=target)) == ["aten::sin.out", "aten::cos.out"]
