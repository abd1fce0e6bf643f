"""The tensors that a file stores for all of its methods: constants, and the initial values of mutable buffers."""

import torch
import xxhash

from ..ir import Value
from .memory import aligned


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else memoryview(b"")


class StoredData:
    """Indices count from 1, as in the file."""

    def __init__(self) -> None:
        self.constants: list[memoryview] = []
        self.initial_values: list[memoryview] = []
        self.state_bytes = 0
        self._by_digest: dict[bytes, int] = {}
        self._states: dict[Value, tuple[int, int]] = {}

    def constant(self, tensor: torch.Tensor) -> int:
        """Equal bytes are stored once."""
        data = _bytes_of(tensor)
        index = self._by_digest.setdefault(xxhash.xxh3_128_digest(data), len(self.constants) + 1)
        if index > len(self.constants):
            self.constants.append(data)
        return index

    def state(self, value: Value, initial: torch.Tensor) -> tuple[int, int]:
        """The index of its initial value, and its offset in the arena of state."""
        if value not in self._states:
            self.initial_values.append(_bytes_of(initial))
            self._states[value] = len(self.initial_values), self.state_bytes
            self.state_bytes += aligned(len(self.initial_values[-1]))
        return self._states[value]
