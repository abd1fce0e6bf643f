"""A task's finishing program: what turns a model's outputs into the results, compiled as a small program of its own.

It is no method of the model's program, so that no recipe quantizes it and no delegate takes it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.overrides import TorchFunctionMode

from ..errors import EdgelingError, ExportError
from ..format.task import MASK
from ..frontend import Example, capture, trees
from ..ir import Graph, Size, TensorType, Value
from ..ir.sizes import bounds, substitute, symbols_of, upper_bound
from ..tasks.declarations import Declaration, Embedder
from .edge import to_edge
from .program import Finishing
from .task_results import checked_class_count, results_of

_MOST_RESULTS = 16


@dataclass(frozen=True)
class Results:
    sources: tuple[int, ...]
    """The positions of the model's outputs that are the results, or that the finishing program takes."""
    class_count: int | None
    finishing: Finishing | None


class _Uses(TorchFunctionMode):
    """Notes which tensors are used."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ids.update(map(id, trees.leaves((args, kwargs))))
        return function(*args, **(kwargs or {}))


class _Finish(nn.Module):
    """Takes those of the model's outputs that matter. The others keep their places, so that the nesting is whole."""

    def __init__(self, task: Declaration, call: Callable[[dict[int, Tensor]], Any], sources: Sequence[int]) -> None:
        super().__init__()
        self._call, self._sources = call, sources
        given = (task.finish, task.project if isinstance(task, Embedder) else None)
        self.layers = nn.ModuleList(each for each in given if isinstance(each, nn.Module))
        self.training = False

    def forward(self, taken: list[Tensor]) -> Any:
        return self._call(dict(zip(self._sources, taken, strict=True)))


def compile_results(task: Declaration, graph: Graph, nest: Callable[[list[Any]], Any], own_rank: int) -> Results:
    """`nest` makes what `forward` returns of its flat outputs. `own_rank` counts an input's sizes after its batch."""
    first_input = graph.inputs[0].shape
    least_batch = {symbol: max(int(symbol.min), 1) for size in first_input[:-own_rank] for symbol in symbols_of(size)}
    shapes = {
        position: tuple(substitute(size, least_batch) for size in output.shape)
        for position, output in enumerate(graph.outputs)
        if isinstance(output, Value) and isinstance(output.type, TensorType)
    }
    examples = {position: _example(shape, graph.outputs[position].dtype.name) for position, shape in shapes.items()}
    if task.kind.takes == "text":
        shapes[MASK] = (1, first_input[-1])
        examples[MASK] = torch.ones(1, upper_bound(first_input[-1]))

    def call(taken: dict[int, Tensor]) -> tuple[Tensor, ...]:
        tensors = examples | taken
        return results_of(task, nest([tensors.get(at) for at in range(len(graph.outputs))]), tensors.get(MASK))

    results, used = _try(call)
    batch = upper_bound(substitute(first_input[0], least_batch)) if len(first_input) > own_rank else 1
    count = checked_class_count(task, results, batch, upper_bound(first_input[-1]))
    positions = {id(example): position for position, example in examples.items()}
    if all(id(result) in positions for result in results):
        return Results(tuple(positions[id(result)] for result in results), count, None)

    sources = tuple(position for key, position in positions.items() if key in used | set(map(id, results)))
    if len(sources) > _MOST_RESULTS:
        raise ExportError(f"the task's finish uses over {_MOST_RESULTS} outputs. Join some inside the model.")
    module, taken = _Finish(task, call, sources), [examples[position] for position in sources]
    dynamic = [_dynamic_sizes(shapes[position]) for position in sources]
    try:
        program = to_edge(capture(module, Example((taken,), {}, (dynamic,) if any(dynamic) else None))).to_program()
    except ExportError as error:
        raise ExportError(f"in the task's finish: {error}") from error
    return Results(sources, count, Finishing(program, module, tuple(taken)))


def _example(shape: tuple[Size, ...], dtype: str) -> Tensor:
    """At the largest sizes, which tracing cannot take for special ones as it does 0 and 1."""
    sizes, kind = tuple(map(upper_bound, shape)), getattr(torch, dtype)
    if not kind.is_floating_point:
        return torch.zeros(sizes, dtype=kind)
    return torch.randn(sizes, dtype=kind, generator=torch.Generator().manual_seed(len(sizes) + sum(sizes)))


def _dynamic_sizes(shape: tuple[Size, ...]) -> dict[int, Any] | None:
    ranges = {dim: (int(max(bounds(size)[0], 0)), upper_bound(size)) for dim, size in enumerate(shape)}
    return {dim: Dim.DYNAMIC(min=least, max=most) for dim, (least, most) in ranges.items() if least < most > 1} or None


def _try(call: Callable[[dict[int, Tensor]], tuple[Tensor, ...]]) -> tuple[tuple[Tensor, ...], set[int]]:
    """The results for the examples, and the ids of the tensors that they were made of."""
    try:
        with torch.no_grad(), _Uses() as uses:
            return call({}), uses.ids
    except EdgelingError:
        raise
    except Exception as error:
        raise ExportError(
            f"the task's finish failed with {type(error).__name__}: {error}. It must take what forward returns."
        ) from error
