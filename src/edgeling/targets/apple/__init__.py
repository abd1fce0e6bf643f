"""Apple's GPU, through MLX. On Linux the same files run on MLX's CPU kernels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from ...catalog import Descriptor, Engine, Flag
from ...errors import ExportError
from ..partitioned import PartitionedTarget
from .plugin import host_plugin

if TYPE_CHECKING:
    from ...ir import Graph
    from ...partition import Backend


@dataclass(frozen=True, kw_only=True)
class Apple(PartitionedTarget):
    """`fp16` stores weights and computes layers in float16. The other options are those of `PartitionedTarget`."""

    name = "apple"

    fp16: Annotated[bool, Flag("--fp16/--no-fp16", "Compute in float16.")] = True

    def lower(self, graph: Graph) -> Graph:
        from ...ir import rewrite
        from ...passes.caches import share_repeated_heads

        if any(node.operator.name.startswith("quantized_decomposed.") for node in graph.walk()):
            raise ExportError("target 'apple' computes in float. Export without quantizing, or for target 'cpu'.")
        return rewrite(graph, [share_repeated_heads])

    def backend(self) -> Backend:
        from .backend import Mlx

        return Mlx()

    def compile_specs(self) -> dict[str, bytes]:
        return {"precision": b"float16" if self.fp16 else b"float32"}


DESCRIPTOR = Descriptor(
    target=Apple,
    summary="the Apple GPU",
    engine=Engine(name="apple", plugin=host_plugin),
    eager_device="mps",
)
