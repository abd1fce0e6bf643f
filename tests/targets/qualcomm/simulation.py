"""Running a program on the simulator beside its reference: the graph that was captured, with PyTorch's kernels."""

from dataclasses import replace

import torch
from harness import assert_matches
from torch import nn

import edgeling
from edgeling.frontend import evaluate
from edgeling.quantize import MinMax
from edgeling.targets import Qualcomm
from edgeling.targets.qualcomm import backend


def quick(name):
    """The recipe without its histograms, whose search takes longer than all else in a small test."""
    recipe = Qualcomm().recipe(name)
    return replace(recipe, activations=replace(recipe.activations, observer=MinMax())) if recipe else name


def export(module, samples, recipe="8a8w", **options):
    recipe = quick(recipe) if isinstance(recipe, str) else recipe
    calibration = None if recipe == "fp16" else samples
    return edgeling.export(module.eval(), samples[0], Qualcomm(**options), quantize=recipe, calibration=calibration)


def reference(program, inputs):
    return evaluate(program.captured["forward"], list(inputs), {})


def simulate(program, samples):
    """Each flat output over all samples, from the simulator and from the reference."""
    with edgeling.load(program.buffer) as model:
        actual = [[torch.as_tensor(each) for each in model.method().run_flat(list(inputs))] for inputs in samples]
    expected = [reference(program, inputs) for inputs in samples]
    return [[torch.stack(column) for column in zip(*rows, strict=True)] for rows in (actual, expected)]


def is_whole(program):
    (report,) = program.partitions
    return len(report.regions) == 1 and not report.left


def assert_close(program, samples, decibels):
    for actual, expected in zip(*simulate(program, samples), strict=True):
        assert_matches(actual, expected, decibels=decibels)


def draw(*shape, count=3):
    return [(torch.randn(shape),) for _ in range(count)]


def small():
    """A convolutional classifier for [N, 3, 16, 16]."""
    features = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 16, 1)
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)).eval()


def uncompiled(monkeypatch):
    """The list of the models that the vendor's compiler would have been given. The program cannot run."""
    models = []
    monkeypatch.setattr(backend, "compile_model", lambda model, *_: models.append(model) or b"")
    return models


def steps(model):
    return [node.op_type for node in model.graph.node if not node.op_type.endswith(("uantizeLinear", "Reshape"))]
