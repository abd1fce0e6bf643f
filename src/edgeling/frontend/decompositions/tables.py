"""The tables of decompositions, and the decorators that fill them."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Table = dict[Any, Callable[..., Any]]
_Function = TypeVar("_Function", bound=Callable[..., Any])

aten: Any = torch.ops.aten

DECOMPOSITIONS: Table = {}
COMPLEX_DECOMPOSITIONS: Table = {}


def decomposes(*overloads: Any, table: Table = DECOMPOSITIONS) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        table.update(dict.fromkeys(overloads, function))
        return function

    return register


def decomposes_complex(*overloads: Any) -> Callable[[_Function], _Function]:
    return decomposes(*overloads, table=COMPLEX_DECOMPOSITIONS)
