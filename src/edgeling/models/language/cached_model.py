"""A causal language model of transformers, with the one method that a program has."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ...errors import ExportError
from . import experts
from .architecture import MOST_TOKENS_PER_CALL
from .cache import StaticCache

_CACHE_PARAMETERS = ("cache", "past_key_values", "cache_params")


def _parameters(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


def _cache_parameter(model: Any) -> str:
    for name in _CACHE_PARAMETERS:
        if name in _parameters(model):
            return name
    raise ExportError("its code takes no cache of transformers' usual kind.")


def probe_cache(model: Any) -> transformers.Cache:
    """transformers' own cache after two tokens, which shows what each layer keeps."""
    cache = transformers.DynamicCache(config=model.config)
    model(input_ids=torch.zeros(1, 2, dtype=torch.int64), use_cache=True, **{_cache_parameter(model): cache})
    return cache


class CachedModel(nn.Module):
    def __init__(self, model: Any, cache: StaticCache, vocabulary: int) -> None:
        super().__init__()
        self.model, self.cache = model, cache
        self.context, self.vocabulary, self.appends_only = cache.context, vocabulary, cache.appends_only
        # transformers scans several tokens in a Python loop, or in padded blocks. Only its step for one has one graph.
        self.chunk = 1 if cache.is_recurrent else min(cache.context, MOST_TOKENS_PER_CALL)
        self._cache_parameter = _cache_parameter(model)
        self._takes_positions = "position_ids" in _parameters(model)
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in _parameters(model) else {}

    def forward(self, tokens: Tensor, start: Tensor) -> Tensor:
        """The logits [1, vocabulary] of the token after `tokens` [1, n], whose first has the position `start` [1]."""
        view = self.cache.view(start, tokens.shape[1])
        options = {self._cache_parameter: view, **self._options}
        if self._takes_positions:
            options["position_ids"] = (torch.arange(tokens.shape[1]) + start.reshape(())).unsqueeze(0)
        logits = self.model(input_ids=tokens, use_cache=True, return_dict=True, **options).logits
        self.cache.keep(view)
        return logits[:, -1]

    @contextlib.contextmanager
    def batch_steps(self) -> Iterator[Callable[[Tensor, int], Tensor]]:
        """Like `forward` for one token of each of many texts, on a cache of transformers' own."""
        options = {self._cache_parameter: transformers.DynamicCache(config=self.model.config)}

        def step(tokens: Tensor, position: int) -> Tensor:
            positions = {"position_ids": torch.full_like(tokens, position)} if self._takes_positions else {}
            return self.model(input_ids=tokens, use_cache=True, return_dict=True, **options, **positions).logits[:, -1]

        self.model.set_experts_implementation("eager")  # which computes only the experts that are chosen
        try:
            yield step
        finally:
            self.model.set_experts_implementation(experts.IMPLEMENTATION)
