import pytest
from cli.commands import edgeling, refusal, text

FACTORY = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(32, 32), nn.LayerNorm(32))))
        self.last = nn.Linear(32, 8)

    def forward(self, x):
        return self.last(self.first(x).sort().values)

def net():
    torch.manual_seed(0)
    return Net().eval(), (torch.randn(4, 32),)
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "net.py").write_text(FACTORY)
    return f"{tmp_path / 'net.py'}:net"


def test_a_file_is_checked_bundled_profiled_and_timed(model, tmp_path):
    file = tmp_path / "net.pte"
    exported = edgeling("export", model, "--target", "apple", "-o", file, "--check", "--bundle", "--record")
    (report,), (output,) = exported["partitions"], exported["check"]["outputs"]
    assert report["regions"] == [16, 1] and [node["name"] for node in report["left"]] == ["sort"]
    assert output["required_sqnr"] == 35 and 45 < output["sqnr"] < 90
    assert edgeling("verify", exported["bundle"])["passed"]
    assert edgeling("inspect", file)["methods"][0]["delegates"] == ["apple", "apple"]
    profiled = edgeling("profile", file, "--reference", model)
    assert profiled["first_diverging_module"] is None
    errors = [layer["sqnr"] for layer in profiled["layers"] if "delegate::apple" in layer["operators"]]
    assert len(errors) == 2 and min(errors) > 45
    timed = edgeling("bench", file, "--against-pytorch", model, "--runs", 2)
    assert timed["speedup"] > 0 and timed["pytorch_device"] in ("cpu", "mps")


def test_the_options_reach_the_target(model, tmp_path):
    export = ("export", model, "-o", tmp_path / "net.pte")
    options = ("--no-fp16", "--skip-node", "last", "--skip-op", "layer_norm", "--inline-blobs", "--check")
    printed = text(*export, "--target", "apple", *options)
    assert (
        "8 of 18 nodes delegated to apple in 8 regions" in printed and "skipped by name (linear_8 in last)" in printed
    )
    assert float(printed.partition(" dB")[0].split()[-1]) > 100
    assert "aten.sort" in refusal(*export, "--target", "apple", "--no-partition")
    assert "no option 'fp16'. It belongs to apple" in refusal(*export, "--no-fp16")
