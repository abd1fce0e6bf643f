"""Exporting a function of tensors, and holding every element of its results to eager PyTorch's."""

import torch

import edgeling


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def compiled(function, *inputs, threads=1, **options):
    return edgeling.load(edgeling.export(Function(function).eval(), inputs, **options).buffer, threads=threads)


def agree(function, *inputs, exactly=False, **options):
    tolerances = {"rtol": 0, "atol": 0} if exactly else {}
    results = compiled(function, *inputs, **options)(*inputs)
    torch.testing.assert_close(results, function(*inputs), equal_nan=True, **tolerances)
