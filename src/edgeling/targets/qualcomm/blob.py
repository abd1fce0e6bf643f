"""The delegate's blob, which docs/format.md describes and native/delegates/qualcomm/blob.h reads."""

import struct
from collections.abc import Sequence

from ...ir import Value
from .socs import Soc
from .tensors import Tensor

_HEADER = struct.Struct("<4sI16sIIII")
_VERSION = 1


def _port(value: Value, tensor: Tensor) -> bytes:
    """The program's shape, and the NPU's, which has from one to five dimensions."""
    numbers = [value.dtype.value, value.rank, *value.shape, tensor.rank, *tensor.shape]
    return struct.pack(f"<{len(numbers)}q", *numbers)


def write_blob(
    soc: Soc, inputs: Sequence[tuple[Value, Tensor]], outputs: Sequence[tuple[Value, Tensor]], compiled: bytes
) -> bytes:
    header = _HEADER.pack(b"EQNN", _VERSION, soc.name.encode(), soc.model, soc.hexagon, len(inputs), len(outputs))
    return b"".join([header, *(_port(*port) for port in (*inputs, *outputs)), compiled])
