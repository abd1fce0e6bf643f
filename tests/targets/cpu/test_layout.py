"""Seeded chains of operators that change rank, sizes and order, around layers, in float and with quantized tensors."""

import math
import os
import random

import pytest
import torch
import torch.nn.functional as F
from harness import check
from kernel_zoo import requantized
from torch import nn

SEEDS = int(os.environ.get("EDGELING_RANDOM_GRAPHS", "8"))
LARGEST = 3000


def factors(rng, number, count):
    sizes = [1] * count
    for prime in range(2, number + 1):
        while number % prime == 0:
            sizes[rng.randrange(count)] *= prime
            number //= prime
    return sizes


class Chain:
    """Draws each step for the tensor at hand. The draws depend only on the seed and the shapes."""

    def __init__(self, seed, pool, quantized):
        self.rng, self.pool, self.quantized = random.Random(seed), pool, quantized

    def constant(self, *shape):
        return self.pool[self.rng.randrange(100) :][: math.prod(shape)].reshape(shape)

    def weights(self, *shape):
        real, scale = self.constant(*shape), 0.02 / math.sqrt(math.prod(shape[1:]))
        return requantized(real * scale * 50, scale, 0) if self.quantized else real * scale * 50

    def dim(self, x):
        return self.rng.randrange(-x.dim(), x.dim())

    def levels(self, x):
        return requantized(x, self.rng.uniform(0.02, 0.04), self.rng.randint(-20, 20)) if self.quantized else x

    def convolve(self, x):
        rng = self.rng
        x = self.levels(x if x.dim() in (3, 4) else x.reshape(factors(rng, x.numel(), 4)))
        channels, size, spatial = x.shape[1], rng.choice([1, 2, 3]), x.dim() - 2
        groups = rng.choice([1, 1, channels]) if channels < 100 else channels
        columns = groups * rng.randint(1, 6 if groups == 1 else 2)
        weights = self.weights(columns, channels // groups, *[size] * spatial)
        return (F.conv1d, F.conv2d)[spatial - 1](
            x, weights, self.constant(columns), rng.randint(1, 2), size // 2, 1, groups
        )

    def linear(self, x):
        return F.linear(self.levels(x), self.weights(self.rng.randint(1, 6), x.shape[-1]))

    def permute(self, x):
        return x.permute(self.rng.sample(range(x.dim()), x.dim()))

    def reshape(self, x):
        first = self.rng.randrange(x.dim())
        last = self.rng.randint(first + 1, x.dim())
        parts = factors(self.rng, math.prod(x.shape[first:last]), self.rng.randint(1, 3 if x.dim() < 5 else 1))
        return x.reshape(*x.shape[:first], *parts, *x.shape[last:])

    def broadcast(self, x):
        shape = [size if self.rng.random() < 0.4 else 1 for size in x.shape[self.rng.randrange(x.dim()) :]]
        return self.rng.choice([torch.add, torch.mul, torch.maximum])(x, self.constant(*shape))

    def gate(self, x):
        reduce = self.rng.choice([torch.mean, torch.amax])
        return self.levels(x) * self.levels(reduce(x, sorted({self.dim(x) % x.dim() for _ in "ab"}), True).sigmoid())

    def reduce(self, x):
        return x.mean(self.dim(x)) if x.dim() > 2 else x[None]

    def cut(self, x):
        dim = self.dim(x)
        return self.rng.choice([*x.chunk(2, dim), x.roll(1, dim), x.select(dim, -1) if x.dim() > 2 else x.flip(dim)])

    def join(self, x):
        return torch.cat((self.levels(x).relu(), self.levels(x.sin())), self.dim(x))

    def pad(self, x):
        return F.pad(self.levels(x), [self.rng.randint(0, 1) for _ in range(2 * self.rng.randint(1, x.dim()))])

    def activate(self, x):
        return self.rng.choice([F.relu, F.gelu, F.hardswish, torch.tanh])(x)

    def pool_images(self, x):
        return self.rng.choice([F.max_pool2d, F.avg_pool2d])(self.levels(x), 3, 1, 1) if x.dim() == 4 else x[None]

    def run(self, x):
        steps = [self.convolve, self.linear, self.permute, self.reshape, self.broadcast, self.activate] * 2
        steps += [self.gate, self.reduce, self.cut, self.join, self.pad, self.pool_images]
        values = [x]
        for _ in range(14):
            x = values[-1]
            x = self.rng.choice(steps)(x if x.numel() < LARGEST and x.dim() < 6 else x.flatten()[:240].reshape(1, -1))
            if alike := [earlier for earlier in values if earlier.shape == x.shape and self.rng.random() < 0.3]:
                x = x + alike[0]
            values.append(x)
        return values[-1], self.rng.choice(values[1:])


class Chains(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.seed = seed
        self.register_buffer("pool", torch.randn(10 * LARGEST))

    def forward(self, x):
        return [Chain(self.seed * 10 + i, self.pool, self.seed % 2).run(x) for i in range(3)]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_chain(seed):
    # Rounding in another order may move a few quantized elements by one step.
    check(Chains(seed).eval(), (torch.randn(1 + seed // 2 % 2, 4, 6, 8),), decibels=30 if seed % 2 else 90)
