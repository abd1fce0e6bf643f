"""The ways in which an operator can be written in terms of others."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, decomposition_table

from ..ir import Builder, Node
from ..ops import Trait
from ..ops.dtypes import COMPLEX
from .calls import torch_call
from .decompositions import COMPLEX_DECOMPOSITIONS, DECOMPOSITIONS
from .recurrent import lower_recurrent
from .trace import trace
from .whole import is_composite

Lowering = Callable[[Builder], Any]
"""Builds the node's results, or gives None or raises if it does not apply."""


_COMPLEX_NAMES = frozenset(map(str, COMPLEX_DECOMPOSITIONS))
_JOINS = ("aten.cat.default", "aten.stack.default")


def _is_complex(node: Node) -> bool:
    return any(getattr(value.type, "dtype", None) in COMPLEX for value in (*node.inputs, *node.outputs))


def is_complex_arithmetic(node: Node) -> bool:
    """Kernels only move complex numbers, whatever dtypes they declare for their first argument."""
    if node.operator.name in _COMPLEX_NAMES:
        return _is_complex(node)
    kinds = {value.dtype in COMPLEX for value in node.inputs}
    return kinds == {True, False} and (Trait.POINTWISE in node.operator.traits or node.operator.name in _JOINS)


@functools.cache
def _core_decompositions() -> dict[Any, Callable[..., Any]]:
    return _core_aten_decompositions_post_autograd()


@functools.cache
def _functions(overload: Any, is_complex: bool) -> list[Callable[..., Any]]:
    """Ours come first, then those that PyTorch exports with, then any that it has."""
    name = overload.overloadpacket.__name__
    view = getattr(getattr(torch.ops.aten, name.removesuffix("_copy"), None), overload._overloadname, None)
    overloads = [overload, view] if name.endswith("_copy") and view and view.is_view else [overload]
    found = [COMPLEX_DECOMPOSITIONS.get(each) for each in overloads if is_complex]
    found += [DECOMPOSITIONS.get(each) for each in overloads]
    found += [_core_decompositions().get(each) for each in overloads]
    found += [functools.partial(each.decompose) for each in overloads if is_composite(each)]
    found += [decomposition_table.get(each) for each in overloads]
    found.append(getattr(overload, "impl_aten", None))
    return [function for function in dict.fromkeys(found) if function]


def lowerings(node: Node) -> Iterator[Lowering]:
    """From the best to the last resort."""
    yield lambda builder: lower_recurrent(builder, node)
    try:
        overload, args, kwargs = torch_call(node)
    except AttributeError:  # PyTorch does not know the operator
        return
    for function in _functions(overload, _is_complex(node)):
        yield lambda builder, function=function: trace(builder, function, *args, **kwargs)  # type: ignore[misc]
