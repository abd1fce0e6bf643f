import pytest
import torch
from ops.functions import compiled

COUNT = 100_000


def distance_from_uniform(samples):
    """Kolmogorov's statistic, scaled. A right sampler passes 3 once in 30 million times."""
    return float((samples.double().sort().values - torch.linspace(0, 1, COUNT)).abs().max()) * COUNT**0.5


def test_uniform_and_normal_numbers_are_new_in_each_run():
    x = torch.zeros(COUNT)
    model = compiled(lambda x: (torch.rand_like(x), torch.randn(COUNT), torch.rand(COUNT, dtype=torch.bfloat16)), x)
    (uniform, normal, narrow), again = model(x), model(x)
    assert distance_from_uniform(uniform) < 3
    assert distance_from_uniform(torch.special.ndtr(normal)) < 3
    assert narrow.max() < 1
    assert abs(torch.corrcoef(torch.stack((uniform, again[0])))[0, 1]) < 0.02


def test_random_integers_and_permutations():
    x = torch.zeros(1)
    integers, order = compiled(lambda x: (torch.randint(-2, 3, (COUNT,)), torch.randperm(100)), x)(x)
    assert (integers + 2).bincount().tolist() == pytest.approx([COUNT / 5] * 5, rel=0.05)
    assert sorted(order.tolist()) == list(range(100)) != order.tolist()


def test_dropout_that_stays_on():
    x = torch.ones(COUNT)
    result, mask = compiled(lambda x: torch.native_dropout(x, 0.75, True), x)(x)
    assert torch.equal(result, mask * 4.0)
    assert float(mask.float().mean()) == pytest.approx(0.25, abs=0.01)
