"""Putting together again a recurrent layer that PyTorch's decomposition unrolled, as in ExecuTorch's files.

Each *run* of steps with the same weights becomes one recurrence. A layer's first step often stays apart, since its
product with a state of zeros has been folded away.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..frontend.recurrence import RECURRENCE
from ..ir import Builder, Graph, Node, Replacement, Rewriter, Value, rewrite, rule
from ..ir.builder import copy_graph
from ..ir.graph import map_leaves
from ..ir.patterns import Pattern, anything, constant_tensor, op, tensor
from .nodes import CAT, SLICE, VIEW, are_floats, floats, rebuild, slice_of, start_of

_PRODUCT = op("aten.linear.default", tensor("old_state"), constant_tensor("weight"), anything("bias"))
_CUT = op(SLICE, tensor("sequence"), dim=0, start=anything("time"), end=anything("end"))
_ROW = (op(VIEW, _CUT, ...) | _CUT).named("row")


def _gates(whole: Pattern, count: int, name: str) -> list[Pattern]:
    def has_equal_parts(split: Node) -> bool:
        *others, columns = split["self"].shape
        return [part.shape for part in split.outputs] == [(*others, columns // count)] * count

    split = op("aten.split_with_sizes_copy.default", whole, ...)
    return [split.result(index).where_node(has_equal_parts).node_named(name) for index in range(count)]


def _sigmoid(x: Pattern) -> Pattern:
    return op("aten.sigmoid.default", x)


def _tanh(x: Pattern) -> Pattern:
    return op("aten.tanh.default", x)


def _lstm() -> Pattern:
    admit, keep, candidate, show = _gates(_PRODUCT + _ROW, 4, "gates")
    memory = _sigmoid(keep) * tensor("old_memory") + _sigmoid(admit) * _tanh(candidate)
    return _sigmoid(show) * _tanh(memory.named("memory"))


def _gru() -> Pattern:
    of_state, of_input = _gates(_PRODUCT, 3, "state_gates"), _gates(_ROW, 3, "input_gates")
    reset, keep = (_sigmoid(of_state[index] + of_input[index]) for index in range(2))
    candidate = _tanh(of_input[2] + of_state[2] * reset).named("candidate")
    return (tensor("old_state") - candidate) * keep + tensor("candidate")


_CELLS = {
    "lstm": (_lstm(), 4),
    "gru": (_gru(), 3),
    "rnn_tanh": (_tanh(_PRODUCT + _ROW), 1),
    "rnn_relu": (op("aten.relu.default", _PRODUCT + _ROW), 1),
}
"""The pattern of each cell's new state, and its number of gates."""


@dataclass(frozen=True)
class _Step:
    cell: str
    sequence: Value
    """The input's share of the gates, at every time."""
    time: int
    weight: Value
    bias: Value | None
    old_state: Value
    state: Value
    old_memory: Value | None
    memory: Value | None

    def follows(self, earlier: "_Step") -> bool:
        return (
            (self.cell, self.sequence, self.time) == (earlier.cell, earlier.sequence, earlier.time + 1)
            and self.old_memory is earlier.memory
            and _are_equal(self.weight, earlier.weight)
            and _are_equal(self.bias, earlier.bias)
        )


def _are_equal(one: Value | None, other: Value | None) -> bool:
    """Each delegate of a file has its own copy of a constant."""
    if one is None or other is None:
        return one is other
    return one.data is not None and other.data is not None and torch.equal(one.data, other.data)


def _has_a_cells_shapes(found: Any, state: Value, gates: int) -> bool:
    """Nothing may be broadcast, and the row is that of one time."""
    _, batch, hidden = state.shape
    carried = [value for value in (found.old_state, *_memories(found)) if value]
    return (
        all(value.type == floats((1, batch, hidden)) for value in (state, *carried))
        and are_floats(state, found.sequence)
        and found.weight.shape == (gates * hidden, hidden)
        and (found.bias is None or found.bias.shape == (gates * hidden,))
        and found.sequence.shape[1:] == found.row.shape[-2:] == (batch, gates * hidden)
        and isinstance(found.time, int)
        and found.end == found.time + 1 > 0
    )


def _memories(found: Any) -> tuple[Value | None, Value | None]:
    """The old one and the new one, which only an LSTM has."""
    return getattr(found, "old_memory", None), getattr(found, "memory", None)


def _read_step(node: Node) -> _Step | None:
    if len(node.outputs) != 1:
        return None
    state = node.output
    for cell, (pattern, gates) in _CELLS.items():
        found = pattern.match(state)
        if found and state.rank == 3 and _has_a_cells_shapes(found, state, gates):
            operands = found.sequence, found.time, found.weight, found.bias, found.old_state
            return _Step(cell, *operands, state, *_memories(found))
    return None


def _find_runs(graph: Graph) -> list[list[_Step]]:
    by_last_state: dict[Value, list[_Step]] = {}
    for step in filter(None, map(_read_step, graph.nodes)):
        earlier = by_last_state.get(step.old_state)
        run = by_last_state.pop(step.old_state) if earlier and step.follows(earlier[-1]) else []
        run.append(step)
        by_last_state[step.state] = run
    return [run for run in by_last_state.values() if len(run) > 1]


def _add_recurrence(builder: Builder, run: list[_Step]) -> Iterator[tuple[Value, Value]]:
    """Each result of the steps that it gives too, and its own value for that."""
    first, last = run[0], run[-1]
    state_type = first.state.tensor_type
    arguments = {
        "input": slice_of(builder, first.sequence, 0, first.time, len(run)),
        "weight": first.weight,
        "state_bias": first.bias,
        "state": first.old_state,
        "memory": first.old_memory,
        "cell": first.cell,
        "batch_first": False,
        "rounds_state": False,
    }
    types = floats((len(run), *state_type.shape[1:])), state_type, state_type if last.memory else floats((0,))
    states, _, memory = builder.add(str(RECURRENCE), types, arguments).outputs
    for index, step in enumerate(run):
        yield step.state, slice_of(builder, states, 0, index, 1)
    if last.memory:
        yield last.memory, memory


def _recurrence_behind(part: Value) -> Value | None:
    """The states of all times, if the part is those of one."""
    cut = part.produced_by(SLICE)
    is_a_step = cut and cut["dim"] == 0 and part.shape[0] == 1 and cut["self"].produced_by(str(RECURRENCE))
    return cut["self"] if cut and is_a_step else None


def _in_one_piece(rewriter: Rewriter, states: Value | None, parts: list[Any]) -> list[Value]:
    """Parts that are all of a recurrence's states, forwards or backwards, need not be cut out."""
    if states is None or states.shape[0] != len(parts):
        return parts
    times, forwards = [start_of(part.producer) for part in parts], list(range(len(parts)))
    if times == forwards:
        return [states]
    return [rewriter.call("aten.flip.default", states.type, states, (0,))] if times == forwards[::-1] else parts


def _parts(join: Node) -> Iterator[Value]:
    """ExecuTorch writes a long concatenation as a tree of short ones."""
    for part in join["tensors"]:
        inner = part.produced_by(CAT)
        yield from _parts(inner) if inner and inner["dim"] == 0 and part.dtype == join.output.dtype else [part]


@rule(CAT)
def _join_states(rewriter: Rewriter, node: Node) -> Replacement:
    if node["dim"] != 0:
        return None
    parts = list(_parts(node))
    neighbours = itertools.groupby(parts, _recurrence_behind)
    pieces = [piece for states, some in neighbours for piece in _in_one_piece(rewriter, states, list(some))]
    return rebuild(rewriter, node, tensors=pieces) if len(pieces) < len(parts) else None


def restore_recurrences(graph: Graph) -> Graph:
    """The steps themselves stay if anything else needs them, such as an LSTM's memory at an earlier time."""
    if not _find_runs(graph):
        return graph
    graph = copy_graph(graph)
    runs = {run[0].state.producer: run for run in _find_runs(graph)}
    builder = Builder()
    replaced: dict[Value, Value] = {}
    for node in graph.nodes:
        if node in runs:
            builder.origins = node.origins
            replaced.update(_add_recurrence(builder, runs[node]))
        builder.nodes.append(node)

    def current(leaf: Any) -> Any:
        return replaced.get(leaf, leaf) if isinstance(leaf, Value) else leaf

    for node in builder.nodes:
        node.arguments = {name: map_leaves(current, argument) for name, argument in node.arguments.items()}
    return rewrite(Graph(graph.inputs, builder.nodes, map_leaves(current, graph.outputs)), [_join_states])
