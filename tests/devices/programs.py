"""Small programs that between them use every kind of input and output."""

import functools

import torch
from harness import Function
from torch import nn

import edgeling

WEIGHT = torch.arange(6.0).view(2, 3)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, count, factor, mode, nothing, half):
        self.total += x.sum(0)
        return x[:count] * factor, self.total.clone(), x.shape[0] * 2, None, half + 1, x[:0], x.sum() > 0

    def peek(self):
        return self.total.clone()


def mixed_inputs(rows=3):
    return torch.randn(rows, 3), 2, 0.1, "a b", None, torch.randn(2).bfloat16()


@functools.cache
def mixed():
    shapes = ({0: torch.export.Dim("rows", min=2, max=6)}, None, None, None, None, None)
    return edgeling.export(Mixed().eval(), mixed_inputs(), dynamic_shapes=shapes, methods={"peek": ()})


@functools.cache
def linear():
    return edgeling.export(Function(lambda x: x @ WEIGHT.T), (torch.ones(1, 3),))


@functools.cache
def endless():
    """It ends only if its input is not positive."""
    loop = Function(lambda x: torch.while_loop(lambda x: x > 0, lambda x: (x * 1,), (x,))[0])
    return edgeling.export(loop, (torch.tensor(0.0),))
