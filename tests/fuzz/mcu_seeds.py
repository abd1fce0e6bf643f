"""Tiny programs that between them hold every operator of the microcontroller targets."""

import torch
import torch.nn.functional as F
from harness import Function
from mcu_harness import quick_recipe
from torch import nn


def _layers():
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 2, padding=1, groups=2), nn.Conv2d(4, 4, 2, 2, 1, groups=4), nn.ConvTranspose2d(4, 2, 2, 2)),
        nn.Conv2d(2, 3, 1),
    )


def _others(self, x):
    y = F.max_pool2d(F.avg_pool2d(x, 2, 1, 1), 2)
    rows = self.norm(y.flatten(2))
    weights = (rows @ rows.mT).masked_fill(self.later, -torch.inf).softmax(-1)
    return weights, (y + y[:, :1]) * y.tanh(), y.relu()


def mcu_programs():
    """As `seeds.programs` gives them."""
    cases = [(torch.randn(1, 2, 4, 4),)]
    others = Function(_others, norm=nn.LayerNorm(4), later=torch.ones(2, 2).triu(1).bool())
    for name, module, target in (("layers", _layers().eval(), "cortex-m"), ("others", others, "xtensa")):
        yield f"mcu_{name}", module, cases, {"target": target, "quantize": quick_recipe(target), "calibration": cases}
    yield "mcu_floats", nn.Sequential(*_layers()[::2], nn.Linear(10, 2)).eval(), cases, {"target": "xtensa"}
