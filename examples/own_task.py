"""A model of your own, with its task: edgeling export examples/own_task.py:segmenter -o colours.pte"""

import torch
from torch import Tensor, nn
from torch.export import Dim

from edgeling import tasks

COLOURS = {"china": (240, 225, 210), "glaze": (150, 45, 15), "wood": (200, 120, 65), "shadow": (35, 15, 5)}


class NearestColour(nn.Module):
    """It stands in for a trained network, and takes what a camera gives: bytes as [1, height, width, 3]."""

    def forward(self, pixels: Tensor) -> Tensor:
        blurred = nn.functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), 8)
        colours = torch.tensor(list(COLOURS.values()), dtype=torch.float32)
        return -(blurred[:, None] - colours[:, :, None, None]).square().sum(2)


def segmenter() -> tuple:
    example = torch.randint(256, (1, 240, 320, 3), dtype=torch.uint8)
    sizes = {1: Dim.DYNAMIC(min=16, max=1024), 2: Dim.DYNAMIC(min=16, max=1024)}
    return NearestColour().eval(), (example,), (sizes,), tasks.Segmenter(tasks.Photo(), list(COLOURS))
