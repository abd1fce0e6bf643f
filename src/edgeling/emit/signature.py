"""What the runtime checks a call's inputs against."""

from collections.abc import Sequence

from ..format import records
from ..ir import Graph, Symbol, TensorType
from ..ir.graph import scalars_of
from ..ir.sizes import linear_form

_INT64_MAX = 2**63 - 1


def method_signature(graph: Graph, assertions: Sequence[records.Assertion]) -> records.Method:
    symbols: dict[Symbol, int] = {}
    inputs = []
    for value in graph.inputs:
        dims = []
        for dim, size in enumerate(scalars_of(value.type), 0 if isinstance(value.type, TensorType) else -1):
            if form := linear_form(size):
                dims.append(records.Dim(dim, symbols.setdefault(form[0], len(symbols)), form[1], form[2]))
        inputs.append(records.Input(value.name, tuple(dims)))
    ranges = (records.Symbol(int(max(each.min, -_INT64_MAX)), int(min(each.max, _INT64_MAX))) for each in symbols)
    return records.Method(tuple(inputs), tuple(ranges), tuple(assertions))
