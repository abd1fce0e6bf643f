"""What a program is compiled for. Each target is a package that knows nothing of the others."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from ..errors import ExportError
from ..ir import Graph, Node, Origin
from ..partition import Partitioner
from .apple import Apple
from .cpu import Cpu
from .mcu import CortexM, Xtensa
from .portable import Portable
from .qualcomm import Qualcomm

if TYPE_CHECKING:
    from torch.export import ExportedProgram

    from ..quantize import Recipe

__all__ = [
    "NAMES",
    "Apple",
    "CortexM",
    "Cpu",
    "DelegatingTarget",
    "Portable",
    "Qualcomm",
    "QuantizingTarget",
    "Target",
    "Xtensa",
    "resolve",
]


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


@runtime_checkable
class DelegatingTarget(Target, Protocol):
    """After `lower`, the compiler partitions the graph, and lowers what is left as for `cpu`."""

    def partitioner(self) -> Partitioner: ...


@runtime_checkable
class QuantizingTarget(Target, Protocol):
    def recipe(self, name: str) -> "Recipe | None":
        """What a recipe's name means for this target. None is for a name that asks for floating point."""


@runtime_checkable
class ExpandingTarget(Target, Protocol):
    def expand(self, exported: "ExportedProgram") -> "ExportedProgram":
        """Opens up operators whose parts the quantizer must see. `export` calls it before it quantizes."""


@runtime_checkable
class LimitedTarget(Target, Protocol):
    def check(self, buffer: bytes, origins: Mapping[str, Sequence[tuple[Origin, ...]]]) -> None:
        """Refuses a finished file that does not fit the device."""


_TARGETS: dict[str, Callable[..., Target]] = {
    "cpu": Cpu,
    "portable": Portable,
    "apple": Apple,
    "xtensa": Xtensa,
    "cortex-m": CortexM,
    "qualcomm": Qualcomm,
}
NAMES = tuple(_TARGETS)


def resolve(target: str | Target, **options: Any) -> Target:
    """The options are for a target that is given by name."""
    if isinstance(target, Target):
        return target
    if not isinstance(target, str) or target not in _TARGETS:
        raise ExportError(f"there is no target {target!r}. Choose from: {', '.join(NAMES)}.")
    if unknown := options.keys() - inspect.signature(_TARGETS[target]).parameters.keys():
        option = min(unknown)
        others = [name for name, kind in _TARGETS.items() if option in inspect.signature(kind).parameters]
        cure = f"It belongs to {' and '.join(others)}." if others else "Leave it out."
        raise ExportError(f"target '{target}' has no option '{option}'. {cure}")
    return _TARGETS[target](**options)
