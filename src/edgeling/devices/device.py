"""What the commands need of a device."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..errors import InputError
from ..tasks.requests import Request
from .outline import Outline

ProgramSource = str | os.PathLike[str] | bytes | memoryview
"""The path or the bytes of a .pte file."""


@dataclass(frozen=True)
class Call:
    inputs: Sequence[Any]
    """Flat: arrays and Python scalars. A float32 array stands for a bfloat16 tensor, here and in the outputs."""
    method: str | None = None
    reset: bool = False
    """Start from the initial state."""
    label: str = ""
    """Names the call in an error."""


def refusal_of(call: Call | Request, reason: object) -> InputError:
    return InputError(f"{call.label}: {reason}" if call.label else str(reason))


@dataclass(frozen=True)
class Measurement:
    """The costs of repeated calls. Times are in nanoseconds. A simulator counts instructions in their place."""

    runs: np.ndarray
    by_instruction: np.ndarray | None
    """[run, instruction], if it was asked for."""
    load: int
    first_run: int
    threads: int
    instruction_set: str
    memory: Mapping[str, int]
    """arena_bytes, scratch_bytes, allocated_bytes and peak_bytes. Firmware adds flash_bytes and stack_bytes."""
    unit: str = "ns"
    """Or "instructions"."""


@dataclass(frozen=True)
class Platform:
    system: str
    """linux, android or darwin."""
    machine: str
    """As aarch64."""


@dataclass(frozen=True)
class Payload:
    """Files that a program needs on a device. They get one folder there, which is on the library path."""

    plugins: tuple[Path, ...] = ()
    libraries: tuple[Path, ...] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    """For the delegates. In a value, here and in `environment`, {folder} stands for that folder."""
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Setup:
    threads: int | None = None
    memory_limit: int | None = None
    payload: Callable[[Platform], Payload] = lambda _: Payload()


class Session(Protocol):
    """One program on one device. Each of these starts from the program's initial state."""

    @property
    def outline(self) -> Outline: ...

    def run(self, calls: Iterable[Call]) -> Iterator[list[Any]]:
        """Each call's flat outputs. State lasts from call to call. It may take several calls before it gives any."""

    def measure(self, call: Call, runs: int | None = None, *, by_instruction: bool = False) -> Measurement:
        """Without `runs`, as many as suit the device."""

    def observe(self, call: Call) -> dict[int, list[np.ndarray]]:
        """The tensor results of each instruction that ran, by its index."""


class Device(Protocol):
    @property
    def name(self) -> str: ...

    def open(self, program: ProgramSource, setup: Setup) -> AbstractContextManager[Session]:
        """Puts the program on the device, and removes the session's files on leaving."""
