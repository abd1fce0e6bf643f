"""What a model of transformers remembers between calls, as buffers of fixed shapes.

transformers' own static caches count their tokens in Python, and shift a sliding window's keys. Here a call's `start`
is all that says where it is, so that one graph serves every call:

    cache = StaticCache(probed, context)        # once, where `probed` is a DynamicCache that has seen a token
    view = cache.view(start, tokens.shape[1])   # in `forward`
    logits = model(tokens, cache=view).logits
    cache.keep(view)
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import cache_utils

from ...errors import ExportError
from .cache_rows import CacheRows, row_bytes

_PLAIN_LAYERS = (
    cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer,
    cache_utils.LinearAttentionLayer,
    cache_utils.LinearAttentionAndFullAttentionLayer,
    cache_utils.LinearAttentionAndSlidingWindowAttentionLayer,
    cache_utils.DummyLayer,
)


def _attention_tensors(probed_layer: Any) -> list[Tensor]:
    """Its keys and values, or nothing."""
    return [] if getattr(probed_layer, "keys", None) is None else [probed_layer.keys, probed_layer.values]


def bytes_per_token(probed: cache_utils.Cache, precision: str) -> int:
    tensors = [tensor for layer in probed.layers for tensor in _attention_tensors(layer)]
    return sum(tensor.shape[1] * row_bytes(tensor.shape[3], precision) for tensor in tensors)


class _States(nn.Module):
    """A layer's convolution states or its recurrent ones, by transformers' index for each."""

    def __init__(self, probed: dict[int, Tensor | None]) -> None:
        super().__init__()
        for index, state in probed.items():
            if state is not None:
                self.register_buffer(f"state_{index}", torch.zeros(state.shape, dtype=state.dtype), persistent=False)

    def by_index(self) -> dict[int, Tensor]:
        return {int(name.removeprefix("state_")): state for name, state in self.named_buffers()}

    def read(self, is_new_text: Tensor) -> dict[int, Any]:
        """Copies, which the model may change. Every text starts from zeros."""
        return {index: torch.where(is_new_text, 0.0, state) for index, state in self.by_index().items()}

    def write(self, states: dict[int, Any]) -> None:
        for index, state in self.by_index().items():
            state.copy_(states[index])


class _Layer(nn.Module):
    def __init__(self, probed: Any, context: int, precision: str) -> None:
        super().__init__()
        if type(probed) not in _PLAIN_LAYERS:
            raise ExportError(f"its cache has a {type(probed).__name__}, which is not implemented.")
        if tensors := _attention_tensors(probed):
            self.keys, self.values = (CacheRows(each.shape[1], context, each.shape[3], precision) for each in tensors)
        self.convolution = _States(getattr(probed, "conv_states", {}))
        self.recurrence = _States(getattr(probed, "recurrent_states", {}))


class _LayerView(cache_utils.LinearAttentionLayer, cache_utils.CacheLayerMixin):
    """A layer's buffers as transformers expects them, for one call.

    A layer with a sliding window holds every position too. Its mask alone makes the window.
    """

    is_compileable = True
    is_sliding = False

    def __init__(self, layer: _Layer, context: int, start: Tensor, positions: Tensor, is_new_text: Tensor) -> None:
        self.layer, self.context, self.start, self.positions = layer, context, start, positions
        self.is_initialized, self.record_past = True, False
        self.conv_states = layer.convolution.read(is_new_text)
        self.recurrent_states = layer.recurrence.read(is_new_text)
        self.has_previous_state = dict.fromkeys((0, *self.conv_states, *self.recurrent_states), True)

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        self.keys = self.layer.keys(key_states, self.positions)
        self.values = self.layer.values(value_states, self.positions)
        return self.keys, self.values

    def update_conv_state(self, conv_states: Tensor, state_idx: int = 0, *args: Any, **kwargs: Any) -> Tensor:
        earlier: Any = self.conv_states[state_idx]
        joined = torch.cat((earlier, conv_states), dim=-1)
        self.conv_states[state_idx] = joined[..., -earlier.shape[-1] :]
        return joined

    def update_recurrent_state(self, recurrent_states: Any, state_idx: int = 0, **kwargs: Any) -> Tensor:
        self.recurrent_states[state_idx] = recurrent_states
        return recurrent_states

    def increase_count(self, state_idx: int) -> None:
        """The next call brings its own start."""

    def get_mask_sizes(self, query_length: Any) -> tuple[int, int]:
        return self.context, 0

    def get_seq_length(self) -> Any:
        return self.start

    def get_max_length(self) -> int:
        return self.context


class StaticCache(nn.Module):
    """`probed` shows what each layer keeps. `precision` is that of the keys and values."""

    def __init__(self, probed: cache_utils.Cache, context: int, precision: str = "float32") -> None:
        super().__init__()
        self.context = context
        layers = [_Layer(layer, context, precision) for layer in probed.layers]
        self.layers: Any = nn.ModuleList(layers)
        self.is_recurrent = any(layer.recurrence.by_index() for layer in layers)
        self.appends_only = self.is_recurrent or any(layer.convolution.by_index() for layer in layers)
        """Whether a call must start at 0 or where the last one ended. Only keys and values can be taken back."""

    def view(self, start: Tensor, length: int) -> cache_utils.Cache:
        """The cache for a call of `length` tokens, of which the first has the position `start` [1]."""
        first = start.reshape(())
        positions, is_new_text = torch.arange(length) + first, first == 0
        views: list[Any] = [_LayerView(layer, self.context, first, positions, is_new_text) for layer in self.layers]
        return cache_utils.Cache(layers=views)

    def keep(self, view: Any) -> None:
        """Stores the states that the call left in its view. Keys and values are stored as they come."""
        for layer, seen in zip(self.layers, view.layers, strict=True):
            layer.convolution.write(seen.conv_states)
            layer.recurrence.write(seen.recurrent_states)
