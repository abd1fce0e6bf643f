"""Export for a microcontroller, and run on the simulators."""

import dataclasses
import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import edgeling
from edgeling.devices import Call, Setup, find_device
from edgeling.devices.local import to_numpy
from edgeling.quantize import MinMax

DEVICES = ("qemu-xtensa", "qemu-cortex-m55")


def simulator(name):
    device = find_device(name)
    try:
        device.require_tools()
    except edgeling.DeviceError as error:
        pytest.skip(str(error))
    return device


def quick_recipe(target):
    """The target's own, without the search over a histogram, which takes most of a small export's time."""
    recipe = edgeling.targets.resolve(target).recipe("int8")
    return dataclasses.replace(recipe, activations=dataclasses.replace(recipe.activations, observer=MinMax()))


def export_int8(module, samples, target, **options):
    options.setdefault("quantize", quick_recipe(target))
    return edgeling.export(module.eval(), samples[0], target, calibration=samples, **options)


@functools.cache
def small_program():
    """A convolution and a linear layer, and an input for them."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3))
    x = torch.randn(1, 2, 4, 4)
    return export_int8(network, [(x,)], "cortex-m").buffer, x.numpy()


def run_on(device, buffer, samples):
    calls = [Call(list(map(to_numpy, tree_leaves(sample)))) for sample in samples]
    with (find_device(device) if device == "local" else simulator(device)).open(buffer, Setup(1)) as session:
        return list(session.run(calls))


def assert_same_bits(buffer, samples):
    """On both simulators as on the host, call after call."""
    wanted = tree_leaves(run_on("local", buffer, samples))
    for device in DEVICES:
        for have, want in zip(tree_leaves(run_on(device, buffer, samples)), wanted, strict=True):
            np.testing.assert_array_equal(have, want, strict=True, err_msg=device)
