"""A decoder through the compiler."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import Dim

from ...compiler import Program, export
from .decoder import Decoder


def compile_decoder(
    decoder: Decoder, target: Any = "cpu", quantize: Any = None, metadata: Mapping[str, Any] | None = None
) -> Program:
    """One method, `forward(tokens, start)`, serves prompts and single tokens."""
    example = torch.zeros(1, 2, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    shapes = {"tokens": {1: Dim("length", min=1, max=decoder.architecture.chunk)}, "start": None}
    recipe = "int8-grouped" if quantize == "int8" else quantize
    return export(decoder, example, target, shapes, recipe, metadata=metadata)
