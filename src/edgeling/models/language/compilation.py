"""A decoder through the compiler."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import Dim

from ...compiler import Example, Program, export
from ...quantize.groupwise import NAMED, GroupWise
from .decoder import Decoder

_CALIBRATION_CALLS, _CALIBRATION_TOKENS = 12, 32


def recipe_name(quantize: Any) -> Any:
    """For a language model, int8 is group-wise, as int4 is."""
    return "int8-grouped" if quantize == "int8" else quantize


def random_calibration(decoder: Decoder, recipe: Any) -> list[tuple[torch.Tensor, ...]] | None:
    """A group-wise recipe only looks for the large features of each layer's input, which any tokens show."""
    if not isinstance(NAMED.get(recipe) if isinstance(recipe, str) else recipe, GroupWise):
        return None
    shape, generator = decoder.architecture, torch.Generator().manual_seed(0)
    sizes = _CALIBRATION_CALLS, 1, min(_CALIBRATION_TOKENS, shape.chunk)
    texts = torch.randint(shape.vocabulary, sizes, generator=generator)
    return [(tokens, torch.zeros(1, dtype=torch.int64)) for tokens in texts]


def example_call(decoder: Decoder) -> Example:
    """One method, `forward(tokens, start)`, serves prompts and single tokens."""
    tokens, start = torch.zeros(1, 2, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    length = Dim("length", min=1, max=decoder.architecture.chunk)
    return Example((tokens, start), {}, {"tokens": {1: length}, "start": None})


def compile_decoder(
    decoder: Decoder, target: Any = "cpu", quantize: Any = None, named_data: Mapping[str, bytes] | None = None
) -> Program:
    recipe = recipe_name(quantize)
    calibration = random_calibration(decoder, recipe)
    return export(decoder, example_call(decoder), target, None, recipe, calibration, named_data=named_data)
