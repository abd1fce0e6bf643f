"""All that the rest of Edgeling knows about a target."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .flags import Option, options_of

if TYPE_CHECKING:
    from ..devices import Payload, Platform
    from ..firmware.boards import Board
    from ..runtime.plugins import Plugin


def precision_by_spec(compile_specs: Mapping[str, bytes]) -> str:
    """An engine may compute in float16 behind float32 inputs and outputs, unless it was told not to."""
    return "float32" if compile_specs.get("precision") == b"float32" else "float16"


@dataclass(frozen=True, kw_only=True)
class Engine:
    """What runs the blobs of a target's delegate."""

    name: str
    """The delegate's name in the file."""
    plugin: Callable[[], Plugin | str | os.PathLike[str]]
    """Finds or builds the plug-in for this machine. It is called when a file that needs it is loaded."""
    payload: Callable[[Platform, Sequence[memoryview]], Payload] | None = None
    """What a device needs to run these blobs. None if the plug-in runs on this machine only."""
    precision: Callable[[Mapping[str, bytes]], str] = precision_by_spec
    """The narrowest float dtype that it computes in, for a blob with these compile specs. Checks allow for that."""
    hardware: str | None = None
    """What it runs on, if an emulated CPU cannot stand in for that."""


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """The object that a target's entry point names, in the group `edgeling.targets`.

    Every command reads it, so its module should import torch only inside functions.
    """

    target: type[Any]
    """A class that implements `Target`. Its dataclass fields that are annotated with a `Flag` become flags."""
    summary: str
    """A few words for `--help`."""
    recipes: Sequence[str] = ()
    """The names that `--quantize` takes. A `QuantizingTarget` gives them a meaning of its own."""
    engine: Engine | None = None
    """For a target with a delegate."""
    board: Board | None = None
    """For a target whose programs are built into firmware."""
    eager_device: str = "cpu"
    """Where `bench --against-pytorch` runs PyTorch, if this machine has that device."""
    quantizes_recurrent_layers: bool = False
    """Whether `export` quantizes LSTM, GRU and RNN layers for it. It must then lower them as target `cpu` does."""
    quantizes_tables: bool = False
    """Whether `export` stores large embedding tables as int8 for it. It must then apply `passes.lookups`."""

    @property
    def name(self) -> str:
        return self.target.name

    @cached_property
    def options(self) -> tuple[Option, ...]:
        return options_of(self.target)
