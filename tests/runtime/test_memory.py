"""A process that runs for long does not grow."""

import subprocess
import sys

import pytest
import torch
from torch import nn

import edgeling

SOAK = """
import sys, numpy, edgeling

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096

def growth(action, count):
    for _ in range(count // 10):
        action()
    before = resident()
    for _ in range(count):
        action()
    return resident() - before

x, model = numpy.ones((1, 2, 4, 4), "float32"), edgeling.load(sys.argv[1], threads=2)
print(growth(lambda: model(x), 100_000), growth(lambda: edgeling.load(sys.argv[1], threads=2)(x), 1_000))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_100_000_calls_and_1_000_loads_leave_memory_flat(tmp_path):
    module = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)).eval()
    edgeling.export(module, (torch.ones(1, 2, 4, 4),)).save(tmp_path / "net.pte")
    printed = subprocess.check_output([sys.executable, "-c", SOAK, tmp_path / "net.pte"], text=True)
    assert all(int(grown) < 256 * 1024 for grown in printed.split())
