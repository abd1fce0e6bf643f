"""For the targets that hand parts of a graph to another engine."""

from dataclasses import dataclass
from typing import Annotated

from . import flag, value


@dataclass(frozen=True)
class DelegateOptions:
    fp16: Annotated[bool | None, flag("--fp16/--no-fp16", "For apple, compute in float16. [default: fp16]")] = None
    partition: Annotated[
        bool | None, flag("--partition/--no-partition", "Run the rest on the CPU, or refuse. [default: partition]")
    ] = None
    skip_nodes: Annotated[
        list[str] | None, value("NAME", "Keep this node or module on the CPU. May be repeated.", "--skip-node")
    ] = None
    skip_operators: Annotated[
        list[str] | None, value("NAME", "Keep this operator on the CPU. May be repeated.", "--skip-op")
    ] = None
    inline_blobs: Annotated[bool | None, flag("--inline-blobs", "Store delegates' blobs inline, not in segments.")] = (
        None
    )
