"""Post-training quantization, on torchao's PT2E.

`edgeling.export(model, inputs, quantize=recipe, calibration=samples)` does it all. `prepare` and `convert` are its steps.
"""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from edgeling.errors import ExportError
from edgeling.quantize.conversion import convert_graph
from edgeling.quantize.preparation import insert_observers
from edgeling.quantize.recipe import (
    Activations,
    Histogram,
    MinMax,
    MovingAverage,
    MseSearch,
    Percentile,
    Recipe,
    Weights,
    resolve,
)
from edgeling.quantize.selection import select

__all__ = [
    "Activations",
    "Histogram",
    "MinMax",
    "MovingAverage",
    "MseSearch",
    "Percentile",
    "Recipe",
    "Weights",
    "convert",
    "prepare",
]


def prepare(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any = None,
    recipe: str | Recipe = "int8",
    *,
    dynamic_shapes: Any = None,
) -> GraphModule:
    """A module that computes in float and observes what it is called on. The model itself is not changed."""
    recipe = resolve(recipe)
    if recipe.min_sqnr is not None:
        raise ExportError("min_sqnr needs the calibration samples. Pass the recipe and the samples to edgeling.export.")
    return insert_observers(torch.export.export(model, example_inputs, dynamic_shapes=dynamic_shapes), recipe)


def convert(prepared: GraphModule) -> GraphModule:
    """A module with integer weights and quantize and dequantize operators, to call or to pass to `edgeling.export`."""
    return convert_graph(prepared, select(prepared))
