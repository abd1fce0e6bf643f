"""Seeded random programs against eager PyTorch. Sharing, views and writes in place try the passes and the planner."""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from harness import TARGETS, check
from torch import nn
from torch.export import Dim

SEEDS = int(os.environ.get("EDGELING_RANDOM_GRAPHS", "24"))
CHANNELS = 4


def write_part(a, b):
    result = a.clone()
    result[:, 1:3] = b[:, :2] * 0.5
    return result


# Each keeps the shape [batch, CHANNELS, side, side], and keeps values near 1.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b.tanh(),
    lambda a, b: torch.maximum(a, b) - 0.25,
    lambda a, b: a.relu(),
    lambda a, b: F.hardswish(a),
    lambda a, b: F.gelu(a),
    lambda a, b: a.clamp(-1, 1),
    lambda a, b: a.transpose(2, 3),
    lambda a, b: a.flatten(1).sin().view(a.shape),
    lambda a, b: a.flip(1).roll(1, 3),
    lambda a, b: a.softmax(1),
    lambda a, b: a * b.mean((2, 3), keepdim=True).sigmoid(),
    lambda a, b: a - b.amax(0),
    lambda a, b: (a @ b.cos()) / 4,
    lambda a, b: torch.cat((a[:, 2:], b.chunk(2, 1)[0]), 1),
    lambda a, b: F.max_pool2d(a, 3, 1, 1),
    lambda a, b: F.interpolate(F.avg_pool2d(a, 2), scale_factor=2.0),
    lambda a, b: F.pad(a, (1, 0, 0, 1))[:, :, 1:, :-1],
    lambda a, b: F.layer_norm(a.permute(0, 2, 3, 1), (CHANNELS,), eps=0.1).permute(0, 3, 1, 2),
    lambda a, b: a.clone().mul_(0.5).add_(b),
    lambda a, b: a.double().sin().float(),
    write_part,
]


def random_layer(generator):
    norm = nn.BatchNorm2d(CHANNELS)
    for tensor in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
        tensor.data.uniform_(0.5, 1.5)
    size, groups = generator.choice([1, 3]), generator.choice([1, 2, CHANNELS])
    convolution = nn.Conv2d(CHANNELS, CHANNELS, size, padding=size // 2, groups=groups, bias=generator.random() < 0.5)
    return generator.choice([convolution, convolution, nn.Sequential(convolution, norm), norm, nn.Linear(6, 6)])


class RandomGraph(nn.Module):
    def __init__(self, generator):
        super().__init__()
        self.layers, self.steps = nn.ModuleList(), []
        self.register_buffer("state", torch.randn(1, CHANNELS, 6, 6))
        for count in range(3, 3 + generator.randint(6, 16)):
            sources = (max(generator.randrange(count) for _ in range(3)), generator.randrange(count))
            if generator.random() < 0.3:
                self.layers.append(random_layer(generator))
                self.steps.append((len(self.layers) - 1, sources))
            else:
                self.steps.append((generator.choice(STEPS), sources))
        self.returned = [-1, *(generator.randrange(count) for _ in range(2))]
        self.remembered = generator.choice([None, generator.randrange(count)])

    def forward(self, x, y):
        values = [x, y, self.state.expand_as(x).clone()]
        for step, (a, b) in self.steps:
            values.append(self.layers[step](values[a]) if isinstance(step, int) else step(values[a], values[b]))
        if self.remembered is not None:
            self.state.copy_(values[self.remembered][:1])
        return tuple(values[index] for index in self.returned)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_graph(seed):
    generator = random.Random(seed)
    module, dynamic = RandomGraph(generator).eval(), seed % 3 == 0
    batches = (2, 1, 3) if dynamic else [generator.choice([1, 2])] * 3
    inputs = [tuple(torch.randn(2, batch, CHANNELS, 6, 6)) for batch in batches]
    shapes = ({0: Dim("batch", min=1, max=3)},) * 2 if dynamic else None
    check(module, *inputs, dynamic_shapes=shapes, target=TARGETS[seed % 4 == 3], threads=1 + seed % 2)
