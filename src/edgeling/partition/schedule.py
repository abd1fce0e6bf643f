"""Choosing the regions, in one pass forward and one back.

The CPU and the backend take turns: the CPU has the even ones and the backend the odd ones. Each node takes the first
turn of its side in which all that it needs is ready. Nothing depends on a later turn, so there is no cycle, and each
region needs something that the CPU made from the region before it, so no two could be merged.
"""

from collections.abc import Collection
from dataclasses import dataclass

from ..ir import ASSERT, UPDATE, Graph, Node, Symbol, Value
from ..ir.graph import scalars_of, symbols_in
from .backend import symbols_of_node

_START, _FIRST_ON_CPU, _FIRST_DELEGATED = 0, 2, 3


@dataclass(frozen=True)
class Schedule:
    turns: dict[Node, list[int]]
    """A node may be repeated in several. Other turns take its results from the first that is listed."""
    delegated: frozenset[int]
    """The turns that are regions."""


def _is_dequantize(node: Node) -> bool:
    return node.operator.name.startswith("quantized_decomposed.dequantize")


def _earliest_turns(graph: Graph, supported: Collection[Node]) -> tuple[dict[Node, int], set[Node]]:
    """Also the nodes that follow their users: those that need no input's data, and those that dequantize."""
    earliest: dict[Node, int] = {}
    following: set[Node] = set()
    defined: dict[Symbol, int] = dict.fromkeys(symbols_in(tuple(scalars_of(v.type) for v in graph.inputs)), _START)
    generated: set[Value] = set()
    for node in graph.nodes:
        needs = [earliest[value.producer] for value in node.inputs if value.producer]
        ready = max([_START, *needs, *(defined.get(symbol, _START) for symbol in symbols_of_node(node))])
        if node not in supported:
            earliest[node] = max(_FIRST_ON_CPU, ready + ready % 2)
            for symbol in symbols_in(tuple(scalars_of(output.type) for output in node.outputs)):
                if symbol.example is None:
                    defined.setdefault(symbol, earliest[node])
            continue
        needs_no_data = all(value.data is not None or value in generated for value in node.inputs)
        if needs_no_data:
            generated.update(node.outputs)
        if needs_no_data or _is_dequantize(node):
            following.add(node)
        earliest[node] = ready if node in following else max(_FIRST_DELEGATED, ready | 1)
    return earliest, following


def _only_reshaping(earliest: dict[Node, int], placed: list[Node]) -> set[int]:
    """Turns whose work is free on the CPU, which has other work anyway."""
    if all(earliest[node] % 2 or node.operator in (ASSERT, UPDATE) for node in placed):
        return set()
    working = {earliest[node] for node in placed if node.operator.name != "aten.view_copy.default"}
    return {earliest[node] for node in placed} - working


def schedule(graph: Graph, supported: Collection[Node]) -> Schedule:
    """A node that follows its users is repeated wherever they are. That keeps masks and quantized weights within the
    region that reads them, and lets quantized tensors cross a boundary as integers."""
    earliest, following = _earliest_turns(graph, supported)
    idle = _only_reshaping(earliest, [node for node in graph.nodes if node not in following])
    results = {*graph.outputs, *(node["value"] for node in graph.nodes if node.operator is UPDATE)}
    wanted: dict[Node, set[int]] = {node: set() for node in following}
    turns: dict[Node, list[int]] = {}
    for node in reversed(graph.nodes):
        turns[node] = [earliest[node]]
        if node in following:
            own = [earliest[node] or _FIRST_DELEGATED] if results.intersection(node.outputs) else []
            asked = sorted(wanted[node].union(own))
            on_cpu = [turn for turn in asked if turn % 2 == 0 or turn in idle]
            turns[node] = on_cpu[:1] + [turn for turn in asked if turn % 2 and turn not in idle]
        for value in node.inputs if node.operator is not UPDATE else ():
            if value.producer in wanted:
                wanted[value.producer].update(turns[node])
    delegated = {turn for listed in turns.values() for turn in listed if turn % 2} - idle
    return Schedule(turns, frozenset(delegated))
