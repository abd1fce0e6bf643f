"""What a file stores for all of its methods: constants, the initial values of mutable buffers, and blobs."""

import numpy as np
import torch
import xxhash

from ..errors import ExportError
from ..format import records
from ..format.container import Pending
from ..ir import Delegation, Value
from ..ir.deferred import computed
from .memory import aligned

_MOST_INLINE_BYTES = 2**31 - 2**27  # the tables cannot pass 2 GiB


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    tensor = computed(tensor)
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else memoryview(b"")


class StoredData:
    """Tensors' indices count from 1, as in the file."""

    def __init__(self) -> None:
        self.constants: list[Pending] = []
        self.initial_values: list[memoryview] = []
        self.state_bytes = 0
        self.inline_blobs: dict[bytes, int] = {}
        self.segment_blobs: dict[bytes, int] = {}
        self._by_digest: dict[bytes, int] = {}
        self._states: dict[Value, tuple[int, int]] = {}

    @property
    def has_state(self) -> bool:
        return bool(self._states)

    def constant(self, tensor: torch.Tensor) -> int:
        """Equal bytes are stored once. They are not kept, since the tensor may be a deferred one."""
        index = self._by_digest.setdefault(xxhash.xxh3_128_digest(_bytes_of(tensor)), len(self.constants) + 1)
        if index > len(self.constants):
            self.constants.append(Pending(tensor.nbytes, lambda: _bytes_of(tensor)))
        return index

    def state(self, value: Value, initial: torch.Tensor, *, store_zeros: bool) -> tuple[int, int]:
        """The index of its initial value, which is 0 for zeros that are not stored, and its offset in its arena."""
        if value not in self._states:
            data = _bytes_of(initial)
            index = 0
            if store_zeros or not data or np.frombuffer(data, np.uint8).any():
                self.initial_values.append(data)
                index = len(self.initial_values)
            self._states[value] = index, self.state_bytes
            self.state_bytes += aligned(len(data))
        return self._states[value]

    def delegate(self, region: Delegation) -> records.Delegate:
        """Equal blobs are stored once."""
        blobs = self.inline_blobs if region.inline else self.segment_blobs
        place = records.DataReference(not region.inline, blobs.setdefault(region.blob, len(blobs)))
        if region.inline and (size := sum(map(len, blobs))) > _MOST_INLINE_BYTES:
            raise ExportError(
                f"the inline blobs take {size:,} bytes, and the limit is {_MOST_INLINE_BYTES:,}. Put them in segments."
            )
        specs = tuple(records.CompileSpec(key, value) for key, value in region.compile_specs.items())
        return records.Delegate(region.backend, place, specs)
