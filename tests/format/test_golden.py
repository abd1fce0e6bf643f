"""Files of each format version must keep running. Run this file to write those of a new version."""

import sys
from pathlib import Path

import pytest
import torch
from harness import TARGETS, assert_runs_like
from torch import nn
from torch.export import Dim

import edgeling
from edgeling.format import read_program
from edgeling.format.bundle import read_bundle
from edgeling.ops import OPERATORS

FOLDER = Path(__file__).with_name("golden")


class Golden(nn.Module):
    """Its weights come from a formula, as a generator's numbers may change between releases."""

    def __init__(self):
        super().__init__()
        self.stem, self.spatial = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.head = nn.Linear(8, 5)
        self.register_buffer("level", torch.full((5,), 3.0))
        for parameter in self.parameters():
            parameter.data = torch.arange(parameter.numel()).sin().view(parameter.shape) / 3

    def forward(self, image):
        features = self.stem(image).relu()
        scores = self.head((features + self.spatial(features)).mean((2, 3)))
        self.level.mul_(0.5).add_(scores.mean(0))
        return {"scores": scores.softmax(-1), "level": self.level * 1}


@pytest.mark.parametrize("name", [f"version1-{target}.pte" for target in TARGETS])
def test_an_earlier_file_still_runs(name):
    assert_runs_like(edgeling.load(FOLDER / name), Golden(), [(torch.randn(n, 3, 6, 6),) for n in (1, 3)])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.bpte")), ids=lambda path: path.stem)
def test_an_earlier_bundle_still_passes(path):
    assert edgeling.devtools.verify(path).passed


def test_the_bundles_hold_every_operator_of_ours():
    files = (read_program(read_bundle(path.read_bytes()).program) for path in FOLDER.glob("*.bpte"))
    held = {str(operator) for file in files for plan in file.program.plans for operator in plan.operators}
    assert not {operator.file_name for name, operator in OPERATORS.items() if name.startswith("edgeling.")} - held


if __name__ == "__main__":
    from fuzz.seeds import programs

    torch.manual_seed(0)
    for name, module, cases, options in programs():
        if name.startswith(("float_", "int8_", "group_wise_")):
            program = edgeling.export(module, cases[0], **options)
            edgeling.devtools.bundle(program, cases).save(FOLDER / f"version{sys.argv[1]}-cpu-{name}.bpte")
    for target in TARGETS:
        program = edgeling.export(Golden().eval(), torch.ones(2, 3, 6, 6), target, ({0: Dim("n", min=1, max=3)},))
        program.save(FOLDER / f"version{sys.argv[1]}-{target}.pte")
