"""Small networks for the commands, each with a twin that has a fault in one layer."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels)
        self.conv2, self.relu = nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU()
        self.bn1.running_var.uniform_(0.2, 0.5)

    def forward(self, x):
        y = self.relu(self.bn1(self.conv1(x)))
        return self.relu(self.conv2(y) + x)


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.qkv, self.proj = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        return x + self.proj(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class Hybrid(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.bn, self.pool = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.MaxPool2d(2)
        self.bn.running_var.uniform_(0.1, 0.3)
        self.block, self.attention, self.head = Block(8), Attention(8), nn.Linear(8, 20)

    def forward(self, x):
        tokens = self.block(self.pool(self.bn(self.stem(x)))).flatten(2).transpose(1, 2)
        return self.head(self.attention(tokens))


def good():
    torch.manual_seed(0)
    return Hybrid().eval(), (torch.randn(1, 3, 16, 16),)


def _with_fault(name):
    model, inputs = good()
    model.get_submodule(name).weight.data[::2] *= -1
    return model, inputs


def bad_conv():
    return _with_fault("block.conv2")


def bad_qkv():
    return _with_fault("attention.qkv")


def dynamic():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2)).eval(), (torch.randn(2, 3, 9, 9),), ({0: torch.export.Dim("n", max=8)},)


def hostile():
    model = nn.Sequential()
    model.add_module("</title><script>alert(1)</script>", nn.Linear(2, 2))
    return model.eval(), (torch.ones(1, 2),)
