"""What a program is compiled for. Each target is a package that knows nothing of the others."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from ..errors import ExportError
from ..ir import Graph, Node
from .cpu import Cpu
from .portable import Portable

__all__ = ["NAMES", "Cpu", "Portable", "Target", "resolve"]


@runtime_checkable
class Target(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def stock(self) -> bool:
        """Whether ExecuTorch's runtime must be able to run the file."""

    def lower(self, graph: Graph) -> Graph:
        """The target's own passes. What it does not support afterwards is decomposed, or else reported."""

    def supports(self, node: Node) -> bool: ...


_TARGETS: dict[str, Callable[[], Target]] = {"cpu": Cpu, "portable": Portable}
NAMES = tuple(_TARGETS)


def resolve(target: str | Target) -> Target:
    if isinstance(target, Target):
        return target
    if not isinstance(target, str) or target not in _TARGETS:
        raise ExportError(f"there is no target {target!r}. Choose from: {', '.join(NAMES)}.")
    return _TARGETS[target]()
