"""What a delegate node carries."""

from collections.abc import Mapping
from dataclasses import dataclass

from .graph import Graph
from .sizes import Scalar, Symbol


@dataclass(frozen=True, eq=False, repr=False)
class Delegation:
    """A region that a backend has compiled. Passes cannot see into it."""

    backend: str
    blob: bytes
    compile_specs: Mapping[str, bytes]
    inline: bool
    """Whether the blob is stored among the file's tables, and not in a segment."""
    graph: Graph
    """What the blob computes, for the evaluator."""
    symbols: tuple[Symbol, ...]
    """Those that the graph uses. The node gives each its value."""
    scalars: tuple[Scalar, ...]
    """Expressions in the symbols, which the plug-in receives after the input tensors."""

    def __repr__(self) -> str:
        return f"<{self.backend}: {len(self.graph.nodes)} nodes, {len(self.blob):,} bytes>"

    def __deepcopy__(self, _: object) -> "Delegation":
        return self
