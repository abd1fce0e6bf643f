"""Making nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..ops import REQUIRED, DType, Operator
from .graph import Graph, Node, Origin, TensorType, Type, Value, map_leaves
from .operators import find_operator
from .sizes import Size

if TYPE_CHECKING:
    import torch


def dtype_of(dtype: torch.dtype) -> DType:
    return DType[str(dtype).removeprefix("torch.")]


def constant(data: torch.Tensor, name: str = "") -> Value:
    data = data.detach().resolve_conj().resolve_neg().contiguous()
    return Value(TensorType(dtype_of(data.dtype), tuple(data.shape)), name, data=data)


class Builder:
    """Appends nodes to `nodes`, giving each the current `origins`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.origins: tuple[Origin, ...] = ()

    def add(
        self,
        operator: Operator | str,
        results: Sequence[Type],
        arguments: dict[str, Any],
        regions: Sequence[Graph] = (),
    ) -> Node:
        """A node with any number of results. Arguments that are left out get their defaults."""
        if isinstance(operator, str):
            operator = find_operator(operator)
        complete = {}
        for argument in operator.arguments:
            given = arguments.get(argument.name, argument.default)
            if given is REQUIRED and not argument.optional:
                raise TypeError(f"{operator} needs the argument '{argument.name}'")
            complete[argument.name] = None if given is REQUIRED else map_leaves(lambda leaf: leaf, given)
        if unknown := arguments.keys() - complete.keys():
            raise TypeError(f"{operator} has no argument '{min(unknown)}'")
        node = Node(operator, complete, tuple(map(Value, results)), self.origins, tuple(regions))
        self.nodes.append(node)
        return node

    def call(self, operator: Operator | str, result: Type, /, *positional: Any, **named: Any) -> Value:
        """The result of a node that has one."""
        if isinstance(operator, str):
            operator = find_operator(operator)
        names = [argument.name for argument in operator.arguments[: len(positional)]]
        return self.add(operator, [result], dict(zip(names, positional, strict=True)) | named).output

    constant = staticmethod(constant)

    def view(self, value: Value, shape: Sequence[Size]) -> Value:
        if tuple(shape) == value.shape:
            return value
        return self.call("aten.view_copy.default", TensorType(value.dtype, tuple(shape)), value, shape)

    def permute(self, value: Value, dims: Sequence[int]) -> Value:
        if list(dims) == list(range(value.rank)):
            return value
        shape = tuple(value.shape[dim] for dim in dims)
        return self.call("aten.permute_copy.default", TensorType(value.dtype, shape), value, dims)

    def cast(self, value: Value, dtype: DType) -> Value:
        if value.dtype == dtype:
            return value
        return self.call("aten._to_copy.default", TensorType(dtype, value.shape), value)
