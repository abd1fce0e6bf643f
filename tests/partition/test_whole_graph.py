import copy
import gc

import pytest
import torch
from harness import Function, assert_runs_like
from torch import nn
from torch.export import Dim

import edgeling
from edgeling.format import read_program


def lower(backend, module, inputs, dynamic=None):
    exported = torch.export.export(module, inputs, dynamic_shapes=dynamic and (dynamic,))
    return edgeling.to_backend(backend, edgeling.to_edge(exported))


def test_a_lowered_module_is_called_nested_and_exported_with_other_sizes(backend, plugin):
    inner = Function(lambda x, y: {"sum": x.sin() + y, "same": y})
    rows = {0: Dim("rows", min=1, max=16)}
    lowered = lower(backend, inner, (torch.randn(3, 2), torch.randn(3, 2)), (rows, rows))
    assert_runs_like(copy.deepcopy(lowered), inner, [(torch.randn(n, 2), torch.randn(n, 2)) for n in (1, 16)])

    def outer(self, x):
        return self.inner(x, x.tanh())["sum"].sum() + self.inner(twice := torch.cat([x, x]), twice)["sum"]

    shapes = (({0: Dim("n", max=8)},),)
    exported = torch.export.export(Function(outer, inner=lowered), (torch.randn(4, 2),), dynamic_shapes=shapes)
    del lowered
    gc.collect()
    program = edgeling.export(exported)
    assert [delegate.id for delegate in read_program(program.buffer).program.plans[0].delegates] == ["pointwise"]
    calls = [(torch.randn(n, 2),) for n in (1, 8)]
    assert_runs_like(edgeling.load(program.buffer, plugins=[plugin]), Function(outer, inner=inner), calls)


def test_a_lowered_module_keeps_its_state(backend, plugin):
    module = Function(lambda self, x: self.total.add_(x).sin(), total=torch.ones(3))
    calls = [(torch.randn(3),) for _ in range(3)]
    lowered = lower(backend, module, calls[0])
    assert_runs_like(edgeling.load(edgeling.export(lowered, calls[0]).buffer, plugins=[plugin]), module, calls)
    assert_runs_like(lowered, module, calls)


def test_inputs_that_it_was_not_lowered_for_are_refused(backend):
    lowered = lower(backend, Function(torch.sin), (torch.randn(3, 2),), ({0: Dim("n", max=4)},))
    for wrong in (torch.ones(5, 2), torch.ones(3, 3), torch.ones(3), torch.ones(3, 2).double()):
        with pytest.raises(edgeling.InputError, match="was lowered as float32"):
            lowered(wrong)
    with pytest.raises(edgeling.ExportError, match="Constraints violated"):
        edgeling.export(Function(lambda x: lowered(x)), torch.ones(3, 2), dynamic_shapes=(({0: Dim("n", max=9)},),))


def test_unsupported_nodes_are_refused_by_name(backend):
    module = nn.Sequential(nn.ReLU(), nn.Linear(2, 2), nn.Tanh()).eval()
    with pytest.raises(edgeling.ExportError, match=r"(?s)whole graph.*aten.linear.*in 1\).*aten.tanh.*in 2\)"):
        lower(backend, module, (torch.ones(1, 2),))
