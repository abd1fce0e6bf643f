import pytest
import torch
from harness import Function, assert_matches, check
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.utils import _pytree as pytree

import edgeling

SIGNS = [(torch.full((2, 3), 0.5),), (torch.full((2, 3), -1.5),), (torch.full((2, 3), 2.0),)]


def check_against(traced, plain, inputs, **options):
    """Eager control-flow operators compile on each call, which is slow, so plain Python is the reference."""
    exported = torch.export.export(Function(traced), inputs[0], dynamic_shapes=options.pop("shapes", None))
    edge = edgeling.to_edge(exported)
    model = edgeling.load(edge.to_program(**options).buffer)
    for each in inputs:
        assert_matches(pytree.tree_leaves(model(*each)), pytree.tree_leaves(plain(*each)))
        assert_matches(pytree.tree_leaves(edge(*each)), pytree.tree_leaves(plain(*each)))


def test_branches_with_layers(target):
    def choose(m, x):
        return torch.cond(x.sum() > 0, lambda v: (m.a(v).relu(), v.clone()), lambda v: (m.b(v), v * 2), (x,))

    check(Function(choose, a=nn.Linear(3, 4), b=nn.Linear(3, 4)), *SIGNS, target=target)


def test_a_branch_on_a_size_with_results_of_different_sizes(target):
    check_against(
        lambda x: torch.cond(x.shape[0] > 4, lambda v: v[:2] + 1, lambda v: v * 2, (x,)).flip(0),
        lambda x: (x[:2] + 1 if len(x) > 4 else x * 2).flip(0),
        [(torch.randn(n),) for n in (6, 3, 8, 4)],
        shapes=(({0: Dim("n", min=3, max=8)},),),
        target=target,
    )


def test_a_loop_whose_values_trade_places(target):
    def fibonacci(a, b, steps):
        body = lambda i, a, b: (i + 1, b.clone(), a + b)  # noqa: E731
        return torch.while_loop(lambda i, a, b: i < steps, body, (torch.tensor(0), a, b))[1:]

    def plain(a, b, steps):
        for _ in range(steps):
            a, b = b, a + b
        return a, b

    inputs = [(torch.randn(3), torch.randn(3), torch.tensor(steps)) for steps in (3, 0, 7)]
    check_against(fibonacci, plain, inputs, target=target)


def test_a_loop_with_an_integer_a_branch_and_an_outer_value(target):
    def traced(x):
        step = x.cos()

        def body(i, v):
            return i + 1, torch.cond(v.sum() > 0, lambda: (v - step).sin() * 3, lambda: v + step.exp())

        count, result = torch.while_loop(lambda i, v: i < 5, body, (0, x + 1))
        return result * count

    def plain(x):
        v, step = x + 1, x.cos()
        for _ in range(5):
            v = (v - step).sin() * 3 if v.sum() > 0 else v + step.exp()
        return v * 5

    inputs = [(torch.randn(n),) for n in (3, 6, 2)]
    check_against(traced, plain, inputs, shapes=(({0: Dim("n", max=6)},),), target=target)


def test_map_and_scan(target):
    def traced(rows, y):
        return map_rows(lambda row, y: row * y, rows, y), scan(lambda c, row: (c + row, c * row), y, rows)

    def plain(rows, y):
        return rows * y, y + rows.sum(0), (y + rows.cumsum(0) - rows) * rows

    inputs = [(torch.randn(n, 3), torch.randn(3)) for n in (4, 2, 6)]
    check_against(traced, plain, inputs, shapes=(({0: Dim("n", min=2, max=6)}, None),), target=target)


def test_a_python_branch_on_data_is_explained():
    with pytest.raises(edgeling.ExportError, match=r"torch\.cond"):
        edgeling.export(Function(lambda x: x if x.sum() > 0 else -x), SIGNS[0])
