"""A program's final graph, an operator to a row, and what is largest in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..format import ProgramFile, records
from ..ops import DType


@dataclass(frozen=True)
class Row:
    method: str
    instruction: int
    operator: str
    module: str
    result: str
    kernel: str
    """int8, float, or portable."""
    result_bytes: int
    constant_bytes: int
    """Those that no earlier row has."""

    @property
    def place(self) -> str:
        where = f"module '{self.module}'" if self.module else f"instruction {self.instruction}"
        return f"{where} ({self.operator})"


def _bytes(tensor: records.Tensor) -> int:
    return math.prod(tensor.sizes) * np.dtype(DType(tensor.dtype).name.replace("bfloat", "float")).itemsize


def _kernel(name: str) -> str:
    return name.removeprefix("edgeling::").partition("_")[0] if name.startswith("edgeling::") else "portable"


def list_rows(file: ProgramFile, modules: Mapping[str, Sequence[Sequence[str]]]) -> list[Row]:
    """`modules` has, for each method and instruction, the paths of the modules that it computes."""
    rows, seen = [], set[int]()
    for plan in file.program.plans:
        for index, instruction in enumerate(plan.chains[0].instructions):
            if not isinstance(call := instruction.action, records.KernelCall):
                continue
            name, last = plan.operators[call.operator].name, plan.values[call.arguments[-1]].content
            if isinstance(last, records.TensorList) and last.items:
                last = plan.values[last.items[0]].content
            if not isinstance(last, records.Tensor) or name.startswith("executorch_prim::"):
                continue
            contents = (plan.values[slot].content for slot in call.arguments)
            stored = {c.data_index: _bytes(c) for c in contents if isinstance(c, records.Tensor) and not c.allocation}
            module = next(filter(None, modules[plan.name][index]), "") if plan.name in modules else ""
            result, new = f"{DType(last.dtype).name}{list(last.sizes)}", stored.keys() - seen
            sizes = _bytes(last), sum(stored[each] for each in new)
            rows.append(Row(plan.name, index, name.partition("::")[2], module, result, _kernel(name), *sizes))
            seen |= new
    return rows


def largest(rows: Sequence[Row], field: str, count: int = 3) -> str:
    """Of `result_bytes` or `constant_bytes`."""
    chosen = sorted(rows, key=lambda row: -getattr(row, field))[:count]
    return ", ".join(f"{getattr(row, field):,} in {row.place}" for row in chosen if getattr(row, field))
