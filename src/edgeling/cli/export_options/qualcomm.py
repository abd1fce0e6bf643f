"""For target qualcomm."""

from dataclasses import dataclass
from typing import Annotated

from . import flag, value


@dataclass(frozen=True)
class QualcommOptions:
    soc: Annotated[str | None, value("NAME", "For qualcomm, the chip to compile for. [default: SM8650]")] = None
    linear_to_conv: Annotated[
        bool | None,
        flag("--linear-to-conv/--no-linear-to-conv", "For qualcomm, make linear layers convolutions. [default: on]"),
    ] = None
    expand_broadcast: Annotated[
        bool | None,
        flag("--expand-broadcast/--no-expand-broadcast", "For qualcomm, give operands one rank. [default: on]"),
    ] = None
    shared_buffer: Annotated[
        bool | None, flag("--shared-buffer", "For qualcomm, put inputs and outputs in memory that the NPU shares.")
    ] = None
    compile_timeout: Annotated[
        float | None, value("SECONDS", "For qualcomm, the time limit of the vendor's compiler. [default: 900]")
    ] = None
