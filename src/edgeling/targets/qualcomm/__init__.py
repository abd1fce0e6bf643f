"""The NPU of a Snapdragon, through Qualcomm's QNN compiler. On x86-64 the same files run on its simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import ExportError
from ...ir import Graph, Node
from ...partition import Partitioner
from ...passes import has_kernel
from .backend import Htp
from .recipes import named_recipe
from .settings import Settings
from .socs import find_soc
from .vendor import require_compiler

if TYPE_CHECKING:
    from ...quantize import Recipe

_LONGEST_TIMEOUT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Qualcomm:
    """`linear_to_conv` writes linear layers as 1 x 1 convolutions, and `expand_broadcast` gives an operator's operands
    one rank. `shared_buffer` puts inputs and outputs in memory that the NPU shares. `compile_timeout` is the seconds
    that Qualcomm's compiler gets for a region. Without `partition`, a graph that the NPU cannot run whole is refused.
    The other options are those of `Partitioner`."""

    soc: str = Settings.soc.name
    linear_to_conv: bool = True
    expand_broadcast: bool = True
    shared_buffer: bool = False
    compile_timeout: float = 900
    partition: bool = True
    skip_nodes: Sequence[str] = ()
    skip_operators: Sequence[object] = ()
    inline_blobs: bool = False

    name = "qualcomm"
    stock = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "soc", find_soc(self.soc).name)
        if not isinstance(self.compile_timeout, int | float) or not 0 < self.compile_timeout <= _LONGEST_TIMEOUT:
            raise ExportError(
                f"the compile timeout is {self.compile_timeout!r}. Give seconds, above 0 and up to {_LONGEST_TIMEOUT}."
            )
        require_compiler()  # Before a model is loaded and calibrated.

    def recipe(self, name: str) -> "Recipe | None":
        """`8a8w`, `16a8w` or `16a4w`, to pass on or to change with `dataclasses.replace`. `fp16` is None."""
        return named_recipe(name)

    def lower(self, graph: Graph) -> Graph:
        return graph

    def partitioner(self) -> Partitioner:
        settings = Settings(find_soc(self.soc), self.linear_to_conv, self.expand_broadcast, self.shared_buffer)
        return Partitioner(
            Htp(self.compile_timeout),
            settings.to_specs(),
            skip_nodes=self.skip_nodes,
            skip_operators=self.skip_operators,
            whole=not self.partition,
            inline=self.inline_blobs,
        )

    def supports(self, node: Node) -> bool:
        return has_kernel(node)
