"""Runs the commands in this process, on a small classifier whose answers are known."""

import json

from PIL import Image
from typer.testing import CliRunner

from edgeling.cli.app import app

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
MODELS = """
import torch
from torch import nn

print("a factory may print")

def colours():
    '''Classes 0 to 2 are red, green and blue. Classes 3 to 7 lie between an image's own colour and the others.'''
    net = nn.Sequential(nn.Conv2d(3, 8, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()
    net[0].weight.data = torch.eye(8, 3)[..., None, None]
    net[0].bias.data = torch.linspace(0, 0.1, 8)
    return net, (torch.randn(2, 3, 16, 16),)

class Pair(nn.Module):
    def forward(self, x, y):
        return {"file": x - y, "rows": (x * y).sum(1)}

def pair():
    rows = {0: torch.export.Dim("rows", max=6)}
    return Pair().eval(), (torch.randn(3, 4), torch.randn(3, 4)), (rows, rows)

class Drifting(nn.Module):
    def forward(self, x):
        return x + (0.0 if torch.compiler.is_exporting() else 0.5)

def drifting():
    return Drifting().eval(), (torch.randn(4),)

def broken():
    raise KeyError("no checkpoint")

def bare():
    return nn.ReLU()
"""


def edgeling(*arguments, code=0):
    """The command's JSON, after a check of its exit code."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    assert done.exit_code == code, done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout)


def text(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.stderr
    return done.stdout


def refusal(*arguments):
    return edgeling(*arguments, code=2)["error"]


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (30, 20), COLOURS[colour]).save(path)
    return path
