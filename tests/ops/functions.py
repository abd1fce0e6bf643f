"""Exporting a function of tensors, and holding every element of its results to eager PyTorch's."""

import torch
from harness import Function

import edgeling


def compiled(function, *inputs, threads=1, **options):
    return edgeling.load(edgeling.export(Function(function), inputs, **options).buffer, threads=threads)


def agree(function, *inputs, exactly=False, **options):
    tolerances = {"rtol": 0, "atol": 0} if exactly else {}
    results = compiled(function, *inputs, **options)(*inputs)
    torch.testing.assert_close(results, function(*inputs), equal_nan=True, **tolerances)
