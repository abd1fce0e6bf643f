"""A node while it is being lowered."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ...ir import Node, Value
from ...ir.graph import map_leaves
from .grids import Grid
from .settings import Settings
from .tensors import Tensor, apply


def shape_of(value: Value) -> tuple[int, ...]:
    """Of a static tensor. A scalar has one element."""
    return cast(tuple[int, ...], value.shape) or (1,)


class Call:
    """Indexing gives an argument, with a Tensor for each of the node's tensors."""

    def __init__(self, node: Node, tensors: Mapping[Value, Tensor], grid: Grid | None, settings: Settings) -> None:
        self.node, self._tensors, self.settings = node, tensors, settings
        self.grid = grid
        """What the result will be rounded to, if that is all that it is needed for."""
        self.shape = shape_of(node.output)
        self.name = node.operator.name.split(".")[1]

    def __getitem__(self, name: str) -> Any:
        return map_leaves(lambda leaf: self._tensors[leaf] if isinstance(leaf, Value) else leaf, self.node[name])

    def get(self, name: str, default: Any = None) -> Any:
        """For an argument that only some overloads have."""
        return self[name] if name in self.node.arguments else default

    def result(self, step: str, *operands: Tensor | None, **attributes: Any) -> Tensor:
        """The node's last step."""
        return apply(step, self.shape, *operands, onto=self.grid, **attributes)


Lowering = Callable[[Call], Tensor | Sequence[Tensor]]
LOWERINGS: dict[str, Lowering] = {}
_Function = TypeVar("_Function", bound=Lowering)


def lowers(*operators: str) -> Callable[[_Function], _Function]:
    """Register a function for operators. Those of ATen may be short, as `relu` or `add.Tensor`."""

    def register(function: _Function) -> _Function:
        for name in operators:
            LOWERINGS[{0: f"aten.{name}.default", 1: f"aten.{name}"}.get(name.count("."), name)] = function
        return function

    return register
