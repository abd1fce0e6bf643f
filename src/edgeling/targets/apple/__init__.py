"""Apple's GPU, through MLX. On Linux the same files run on MLX's CPU kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import ExportError
from ...ir import Graph, Node
from ...partition import Partitioner
from ...passes import has_kernel
from .backend import Mlx


@dataclass(frozen=True, kw_only=True)
class Apple:
    """`fp16` stores weights and computes layers in float16. Without `partition`, a graph that MLX cannot run whole is
    refused. The other options are those of `Partitioner`."""

    fp16: bool = True
    partition: bool = True
    skip_nodes: Sequence[str] = ()
    skip_operators: Sequence[object] = ()
    inline_blobs: bool = False

    name = "apple"
    stock = False

    def lower(self, graph: Graph) -> Graph:
        if any(node.operator.name.startswith("quantized_decomposed.") for node in graph.walk()):
            raise ExportError("target 'apple' computes in float. Export without quantizing, or for target 'cpu'.")
        return graph

    def partitioner(self) -> Partitioner:
        return Partitioner(
            Mlx(),
            {"precision": b"float16" if self.fp16 else b"float32"},
            skip_nodes=self.skip_nodes,
            skip_operators=self.skip_operators,
            whole=not self.partition,
            inline=self.inline_blobs,
        )

    def supports(self, node: Node) -> bool:
        return has_kernel(node)
