"""A decoder through the compiler."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import Dim

from ...compiler import Example, Program, export
from .decoder import Decoder


def recipe_name(quantize: Any) -> Any:
    """For a language model, int8 is group-wise, as int4 is."""
    return "int8-grouped" if quantize == "int8" else quantize


def example_call(decoder: Decoder) -> Example:
    """One method, `forward(tokens, start)`, serves prompts and single tokens."""
    tokens, start = torch.zeros(1, 2, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    length = Dim("length", min=1, max=decoder.architecture.chunk)
    return Example((tokens, start), {}, {"tokens": {1: length}, "start": None})


def compile_decoder(
    decoder: Decoder, target: Any = "cpu", quantize: Any = None, named_data: Mapping[str, bytes] | None = None
) -> Program:
    return export(decoder, example_call(decoder), target, quantize=recipe_name(quantize), named_data=named_data)
