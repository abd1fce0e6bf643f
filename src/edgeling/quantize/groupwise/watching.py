"""Running graphs on calibration samples, to show each matrix its inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ...errors import ExportError
from ...frontend import evaluate, trees
from ...frontend.evaluate import Observer
from ...ir import UPDATE, Graph, Node, Value
from ...ir.torch_defaults import standard_defaults
from .matrices import EMBEDDING, Matrix, use_of

_VIEW = "aten.view_copy.default"
_CUTS = ("aten.slice_copy.Tensor", "aten.select_copy.int")


class ContinuedCalls(list[Any]):
    """Samples of which each goes on from the state that the one before it left. Others start from the initial state."""


class NoiseCalls(list[Any]):
    """Samples of random inputs. They show which features are large, but not how real inputs make them move together."""


@standard_defaults()
def run(
    graph: Graph, sample: Sequence[Any], state: dict[Value, torch.Tensor] | None = None, observe: Observer | None = None
) -> list[Any]:
    """On copies, since a model may change its inputs."""
    return evaluate(graph, trees.map_only(torch.Tensor, torch.clone, list(sample)), state, observe)


def _cut_of_one_row(rows: Value) -> Node | None:
    """The node that takes them, a single row, out of a tensor of such rows."""
    viewed = rows
    while view := viewed.produced_by(_VIEW):
        viewed = view["self"]
    cut = viewed.produced_by(*_CUTS)
    is_one_row = rows.tensor_type.numel == rows.shape[-1]
    return cut if cut and is_one_row and cut["self"].shape[-1] == rows.shape[-1] else None


def _places_to_watch(graph: Graph, matrices: Mapping[Any, Matrix]) -> dict[Node, list[tuple[Value, Matrix]]]:
    """By node, those of its arguments that hold a matrix's inputs.

    A decoder's output layer sees only the last token of a call. But any token may be the last, so it is shown them all.
    """
    is_decoder = any(node.operator is UPDATE for node in graph.nodes)
    places = defaultdict(list)
    for node in graph.walk():
        if node.operator.name != EMBEDDING and (use := use_of(node)) and use.key in matrices:
            if is_decoder and (cut := _cut_of_one_row(use.input)):
                places[cut].append((cut["self"], matrices[use.key]))
            else:
                places[node].append((use.input, matrices[use.key]))
    return places


def _up_to_last(graph: Graph, wanted: Mapping[Node, Any]) -> Graph:
    """Without outputs, and without what follows the last of these nodes."""
    holders = [index for index, node in enumerate(graph.nodes) if wanted.keys() & Graph(nodes=[node]).walk()]
    return Graph(graph.inputs, graph.nodes[: holders[-1] + 1])


def watch(graph: Graph, matrices: Mapping[Any, Matrix], samples: Sequence[list[Any]]) -> None:
    if not (places := _places_to_watch(graph, matrices)):
        return

    def observe(node: Node, look_up: Callable[[Value], Any]) -> None:
        for rows, matrix in places.get(node, ()):
            matrix.observe(look_up(rows), is_noise=isinstance(samples, NoiseCalls))

    state: dict[Value, torch.Tensor] | None = {}
    if not isinstance(samples, ContinuedCalls):
        graph, state = _up_to_last(graph, places), None
    for index, sample in enumerate(samples):
        try:
            run(graph, sample, state, observe)
        except (RuntimeError, IndexError) as error:
            raise ExportError(f"the model fails on calibration sample {index}: {error}. Check that sample.") from error


def in_turns(
    matrices: Mapping[Any, Matrix], wants_moments: Callable[[Matrix], bool], most_bytes: int
) -> Iterator[dict[Any, Matrix]]:
    """The matrices in order, as many at a time as have room for their moments, which those that want them are given.

    Rounding needs further copies of one matrix's moments. So one that would take over half of the room gets none.
    """
    turn: dict[Any, Matrix] = {}
    room = most_bytes
    # A tied embedding is watched as the output layer, so it belongs in the last turn.
    for key, matrix in sorted(matrices.items(), key=lambda item: item[1].is_embedding):
        if wants_moments(matrix) and 2 * matrix.moment_bytes <= most_bytes:
            if matrix.moment_bytes > room:
                yield turn
                turn, room = {}, most_bytes
            matrix.keeps_moments = True
            room -= matrix.moment_bytes
        turn[key] = matrix
    yield turn
