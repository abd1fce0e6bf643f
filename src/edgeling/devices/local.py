"""This machine, through the Python binding."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime import Port, host, load
from .device import Call, Measurement, Platform, ProgramSource, Setup, refusal_of
from .outline import Outline

_SECOND = 10**9  # in nanoseconds
_FEWEST_RUNS = 10
_MOST_RUNS = 10_000
_MOST_PROFILED_RUNS = 200


def to_numpy(value: Any) -> Any:
    """A torch tensor as an array of its own. Any other value is returned as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True).copy()


def _for_port(value: Any, port: Port) -> Any:
    """A device works on copies, so the caller's inputs never change."""
    if port.dtype == "bfloat16" and isinstance(value, np.ndarray) and value.dtype == np.float32:
        import torch  # NumPy has no such type.

        return torch.tensor(value, dtype=torch.bfloat16)
    return np.array(to_numpy(value)) if port.mutated and port.dtype != "bfloat16" else value


class LocalSession:
    def __init__(self, program: ProgramSource, setup: Setup) -> None:
        payload = setup.payload(Platform(sys.platform, host.machine()))
        folder = str(payload.plugins[0].parent) if payload.plugins else "."
        options = {key: value.replace("{folder}", folder) for key, value in payload.options.items()}
        start = time.perf_counter_ns()
        self.model = load(
            program,
            threads=setup.threads,
            memory_limit=setup.memory_limit,
            plugins=payload.plugins,
            delegate_options=options,
        )
        self._load = time.perf_counter_ns() - start
        self.outline = Outline.of(self.model)

    def _inputs(self, call: Call) -> list[Any]:
        ports = self.model.method(call.method).inputs
        surplus = call.inputs[len(ports) :]  # The runtime refuses these, in its own words.
        return [*map(_for_port, call.inputs, ports), *surplus]

    def run(self, calls: Iterable[Call]) -> Iterator[list[Any]]:
        self.model.reset()
        yield from map(self.run_next, calls)

    def run_next(self, call: Call) -> list[Any]:
        """From the state that the last call left, unless this one resets it."""
        if call.reset:
            self.model.reset()
        try:
            outputs = self.model.method(call.method).run_flat(self._inputs(call))
        except InputError as error:
            raise refusal_of(call, error) from None
        return list(map(to_numpy, outputs))

    def measure(self, call: Call, runs: int | None = None, *, by_instruction: bool = False) -> Measurement:
        method, inputs = self.model.method(call.method), self._inputs(call)

        def timed() -> int:
            self.model.reset()  # State that grows, such as a cache's position, would overflow.
            start = time.perf_counter_ns()
            method.run_flat(inputs)
            return time.perf_counter_ns() - start

        first = timed()
        runs_in_a_second = _SECOND // max(timed(), 1)
        most_runs = _MOST_PROFILED_RUNS if by_instruction else _MOST_RUNS
        runs = runs or int(np.clip(runs_in_a_second, _FEWEST_RUNS, most_runs))
        times = []
        running_totals = []
        with method.time_instructions() if by_instruction else contextlib.nullcontext() as totals:
            for _ in range(runs):
                times.append(timed())
                if totals is not None:
                    running_totals.append(totals.copy())
        return Measurement(
            runs=np.array(times),
            by_instruction=np.diff(np.array(running_totals, np.int64), axis=0, prepend=0) if by_instruction else None,
            load=self._load,
            first_run=first,
            threads=self.model.threads,
            instruction_set=self.model.instruction_set,
            memory={**vars(self.model.memory), "peak_bytes": host.peak_memory_bytes()},
        )

    def observe(self, call: Call) -> dict[int, list[np.ndarray]]:
        with self.model.method(call.method).observe() as results:
            next(self.run([call]))
        return results


class LocalDevice:
    name = "local"

    @contextlib.contextmanager
    def open(self, program: ProgramSource, setup: Setup) -> Iterator[LocalSession]:
        session = LocalSession(program, setup)
        with session.model:
            yield session
