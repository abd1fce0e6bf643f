"""For the microcontroller targets, and the steps that `edgeling export` adds for them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from ...firmware.boards import BOARDS
from ..console import Result, log
from . import flag, value

_UNITS = {"": 1, "k": 2**10, "m": 2**20}


def _byte_count(text: str) -> int:
    """Memories come in powers of two, so K is 1,024 however it is spelt."""
    found = re.fullmatch(r"([0-9][0-9_]{0,14}(?:\.[0-9]+)?)\s*(?:([km])i?)?b?", str(text).strip().lower())
    count = int(float(found[1].replace("_", "")) * _UNITS[found[2] or ""]) if found else 0
    if count < 1:
        raise typer.BadParameter(f"'{text}' is not a size. Give bytes, or a number with K or M, as in 64K.")
    return count


def _limit(memory: str) -> Any:
    return value("SIZE", f"Refuse a model whose firmware needs more {memory}, as in 64K or 1M.", parser=_byte_count)


@dataclass(frozen=True)
class McuOptions:
    ram_limit: Annotated[int | None, _limit("RAM")] = None
    flash_limit: Annotated[int | None, _limit("flash")] = None
    per_channel: Annotated[
        bool | None, flag("--per-channel/--per-tensor", "Weights' scales. [default: xtensa per tensor; cortex-m not]")
    ] = None


def require_simulator(target: str, checking: bool) -> None:
    if checking and target in BOARDS:
        from ...devtools import deployment

        deployment.require_simulator(target)


def report_firmware(result: Result, program: Any, target: str, cases: Any) -> bool:
    """Adds the table, the sizes and, with cases, the simulator's verdict. False if that is a failure."""
    if target not in BOARDS:
        return True
    from ...devtools.deployment import examine

    log.info(f"Building the firmware{f', and running it on {BOARDS[target].device}' if cases else ''}")
    found = examine(program, cases)
    result.data |= vars(found)
    result.lines += str(found).splitlines()
    return found.simulation is None or found.simulation.passed
