import copy

import pytest
import torch
from harness import Function, assert_matches, assert_runs_like, check, operators
from torch import nn
from torch.export import Dim

import edgeling


def calls(*shape):
    return [(torch.randn(shape),) for _ in range(3)]


def test_reset_returns_to_the_initial_value(target):
    module = Function(lambda m, x: m.total.add_(x) * 2, total=torch.tensor([1.0, 2.0]))
    model = edgeling.load(edgeling.export(module, (torch.ones(2),), target).buffer)
    assert module.total.tolist() == [1.0, 2.0]
    for _ in range(2):
        assert_runs_like(model, module, calls(2))
        model.reset()


def test_buffers_that_trade_values(target):
    def trade(m, x):
        old = m.a.clone()
        m.a.copy_(m.b)
        m.b.copy_(old)
        return old, old.view(2, 2) + x

    check(Function(trade, a=torch.randn(4), b=torch.randn(4)), *calls(2, 2), target=target)


def test_the_old_value_is_read_after_the_new_is_computed(target):
    def step(m, x):
        new = m.last + x
        result = new * m.last
        m.last.copy_(new)
        return result

    check(Function(step, last=torch.randn(3)), *calls(3), target=target)


def test_a_buffer_that_is_assigned(target):
    def remember(m, x):
        previous, m.last, m.count = m.last, x * 1, m.count + 1
        return previous * m.count

    module = Function(remember, last=torch.randn(3), count=torch.tensor(0))
    check(module, *calls(3), target=target)


def test_a_cache_is_written_in_place():
    module = Function(lambda m, row, at: m.cache.index_copy_(0, at, row).sum(0), cache=torch.zeros(64, 256))
    program = check(module, *((torch.randn(1, 256), torch.tensor([at])) for at in (3, 0, 63)))
    assert not {"aten::copy_", "aten::clone.out"} & set(operators(program))
    assert edgeling.load(program.buffer).memory.arena_bytes < 1.1 * module.cache.nbytes


def test_inputs_changed_in_place(target):
    def swap(x, y):
        old = x.clone()
        x.copy_(y)
        y.copy_(old * 2)
        return old

    inputs = [(torch.randn(2, 3), torch.randn(2, 3)), (torch.randn(3, 2).T, torch.randn(4, 3)[::2])]
    check(swap, *inputs, target=target)


def test_a_dynamic_input_changed_in_place(target):
    check(lambda x: x.mul_(2).sum(), *calls(3), *calls(5), dynamic_shapes=({0: Dim("n", max=6)},), target=target)


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(64, 64)
        self.register_buffer("total", torch.ones(64))

    def forward(self, x):
        return self.project(x) + self.total

    def write(self, rows, *, gain):
        self.total.add_(self.project(rows).sum(0) * gain)
        return self.total.mean()


def test_methods_share_weights_and_state(target):
    module, x, gain = Memory().eval(), torch.randn(64), torch.tensor(0.5)
    write = edgeling.Example((torch.randn(3, 64),), {"gain": gain}, {"rows": {0: Dim("n", max=9)}, "gain": None})
    program = edgeling.export(module, (x,), target, methods={"write": write})
    assert len(program.buffer) < 1.5 * module.project.weight.nbytes
    model, reference = edgeling.load(program.buffer), copy.deepcopy(module).requires_grad_(False)
    assert list(model.methods) == ["forward", "write"]
    for rows in (torch.randn(2, 64), torch.randn(9, 64)):
        assert_matches(model.method("write")(rows, gain=gain), reference.write(rows, gain=gain))
        assert_matches(model(x), reference(x))
    with pytest.raises(edgeling.InputError, match=r"no method 'read'\. Choose from: forward, write"):
        model.method("read")


def test_unrelated_buffers_of_one_name_stay_apart():
    modules = {name: Function(lambda m, x: m.total.add_(x) * 1, total=torch.zeros(1)) for name in "ab"}
    one = torch.ones(1)
    model = edgeling.load(edgeling.export({n: torch.export.export(m, (one,)) for n, m in modules.items()}).buffer)
    assert [model.method(name)(one).item() for name in "aaba"] == [1, 2, 1, 3]
