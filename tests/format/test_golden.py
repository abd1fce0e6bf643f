"""Files of each format version must keep running. Run this file to write those of a new version."""

import sys
from pathlib import Path

import pytest
import torch
from harness import TARGETS, assert_runs_like
from torch import nn
from torch.export import Dim

import edgeling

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


if __name__ == "__main__":
    for target in TARGETS:
        program = edgeling.export(Golden().eval(), torch.ones(2, 3, 6, 6), target, ({0: Dim("n", min=1, max=3)},))
        program.save(FOLDER / f"version{sys.argv[1]}-{target}.pte")
