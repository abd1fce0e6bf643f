import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import edgeling

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(edgeling.__file__).parent


def build(source, folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = PACKAGE / "runtime"
    flags = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{PACKAGE / 'include'}"]
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-ledgeling"]
    subprocess.run(["cc", *flags, source, "-o", folder / "program", *link], check=True)
    return folder / "program"


def classifier():
    layers = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.Conv2d(32, 32, 3, groups=32), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 13 * 13, 10), nn.Softmax(1)).eval()


def test_the_example_runs_a_file_and_names_a_bad_one(tmp_path):
    net, x = classifier(), torch.randn(1, 3, 32, 32)
    edgeling.export(net, (x,)).save(tmp_path / "net.pte")
    x.numpy().tofile(tmp_path / "x.raw")
    program = build(ROOT / "examples/c/run_model.c", tmp_path)
    words = subprocess.check_output([program, tmp_path / "net.pte", tmp_path / "x.raw"], text=True).split()
    assert int(words[3]) == net(x).argmax() and float(words[-1]) == pytest.approx(net(x).max().item(), abs=1e-4)
    refused = subprocess.run([program, tmp_path / "x.raw", tmp_path / "x.raw"], capture_output=True, text=True)
    assert refused.returncode == 1 and "not a .pte program" in refused.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="replaces glibc's malloc")
def test_a_run_allocates_nothing_and_all_is_given_back(tmp_path, target):
    edgeling.export(classifier(), (torch.randn(1, 3, 32, 32),), target=target).save(tmp_path / "net.pte")
    program = build(Path(__file__).with_name("count_allocations.c"), tmp_path)
    at_load, in_runs, left = map(int, subprocess.check_output([program, tmp_path / "net.pte"]).split())
    assert at_load > 0 and in_runs == 0 and left == 0
