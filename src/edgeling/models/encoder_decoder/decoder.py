"""The decoder of an encoder-decoder model, with all that it remembers in buffers of fixed shapes."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import cache_utils
from transformers.modeling_outputs import BaseModelOutput

from ..language.cache import StaticCache

_MOST_TOKENS_PER_CALL = 32  # A decoder's prompt is a few tokens. Its source is what is long.


def _first_step(model: Any, encoded: Tensor) -> Any:
    """transformers' own cache after one token, which by then holds the keys and values of the whole source."""
    cache = transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())
    token = torch.zeros(1, 1, dtype=torch.int64)
    model(encoder_outputs=BaseModelOutput(encoded), decoder_input_ids=token, cache=cache, use_cache=True)
    return cache


class _SourceLayer(nn.Module):
    """The keys and values that one layer's cross-attention reads, as [1, heads, positions, features]."""

    keys: Tensor
    values: Tensor

    def __init__(self, probed: Any, positions: int) -> None:
        super().__init__()
        for name in ("keys", "values"):
            _, heads, _, features = getattr(probed, name).shape
            self.register_buffer(name, torch.zeros(1, heads, positions, features), persistent=False)

    def view(self) -> cache_utils.DynamicLayer:
        layer = cache_utils.DynamicLayer()
        layer.keys, layer.values, layer.is_initialized = self.keys, self.values, True
        return layer


class CachedDecoder(nn.Module):
    """`encoded` is an output of the encoder. A source has `source_context` positions, or fewer if `source_varies`."""

    source_length: Tensor

    def __init__(self, model: Any, encoded: Tensor, context: int, source_context: int, source_varies: bool) -> None:
        super().__init__()
        self.model = model
        self.context, self.chunk = context, min(context, _MOST_TOKENS_PER_CALL)
        self.source_varies = source_varies
        self._encoded_shape = (1, source_context, encoded.shape[2])
        probed = _first_step(model, encoded)
        self.cache = StaticCache(probed.self_attention_cache, context)
        self.source: Any = nn.ModuleList(
            _SourceLayer(each, source_context) for each in probed.cross_attention_cache.layers
        )
        if source_varies:
            self.register_buffer("source_length", torch.zeros(1, dtype=torch.int64), persistent=False)

    def remember(self, encoded: Tensor) -> None:
        """Computes cross-attention's keys and values. The rest of that first step is unused, and so is not compiled."""
        computed = _first_step(self.model, encoded).cross_attention_cache.layers
        unused_rows = self._encoded_shape[1] - encoded.shape[1]
        for layer, new in zip(self.source, computed, strict=True):
            for kept, rows in ((layer.keys, new.keys), (layer.values, new.values)):
                kept.copy_(nn.functional.pad(rows, (0, 0, 0, unused_rows)) if self.source_varies else rows)
        if self.source_varies:
            self.source_length.fill_(encoded.shape[1])

    def forget(self) -> None:
        for buffer in (*self.cache.buffers(), *self.source.buffers(), *self.buffers(recurse=False)):
            buffer.zero_()

    def forward(self, tokens: Tensor, start: Tensor) -> Tensor:
        """The logits [1, vocabulary] of the token after `tokens` [1, n], whose first has the position `start` [1]."""
        source = cache_utils.Cache(layers=[layer.view() for layer in self.source])
        cache = transformers.EncoderDecoderCache(self.cache.view(start, tokens.shape[1]), source)
        # With a full cache, transformers reads only the shape of the encoder's output.
        encoded: Any = torch.zeros(()).expand(self._encoded_shape)
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: (inputs[0][:, -1:],)):
            outputs = self.model(
                encoder_outputs=BaseModelOutput(encoded),
                decoder_input_ids=tokens,
                cache=cache,
                use_cache=True,
                return_dict=True,
                **self._masks(),
            )
        return outputs.logits[:, -1]

    def _masks(self) -> dict[str, Tensor]:
        if not self.source_varies:
            return {}
        # Until there is a source, one position is open, since attention to none is undefined.
        is_source = torch.arange(self._encoded_shape[1]) < self.source_length.clamp(min=1)
        # Without a mask of its own, BART's decoder would make one whose size is the value of `start`.
        return {
            "attention_mask": is_source[None],
            "decoder_attention_mask": torch.ones(1, self.context, dtype=torch.bool),
        }
