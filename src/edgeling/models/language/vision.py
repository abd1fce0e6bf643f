"""A vision-language model of the family Idefics3, as SmolVLM is: a cached model with one more method, `see`."""

from typing import Any

import torch
from torch import Tensor, nn

from .cached_model import CachedModel


class _EmbeddingWithImage(nn.Module):
    """The id -1 - p stands for what `see` has left for the position p."""

    seen: Tensor

    def __init__(self, words: nn.Embedding, context: int) -> None:
        super().__init__()
        self.words = words
        self.register_buffer("seen", torch.zeros(context, words.embedding_dim), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        from_image = self.seen[(-1 - tokens).clamp(min=0)]
        return torch.where((tokens < 0).unsqueeze(-1), from_image, self.words(tokens.clamp(min=0)))


class SeeingModel(CachedModel):
    mean: Tensor
    deviation: Tensor

    def __init__(self, cached: CachedModel, image_processor: Any) -> None:
        """`cached` is changed, and becomes a part of this."""
        super().__init__(cached.model, cached.cache, cached.vocabulary)
        self.model.set_input_embeddings(_EmbeddingWithImage(self.model.get_input_embeddings(), self.context))
        scale = image_processor.rescale_factor if image_processor.do_rescale else 1
        normalizes = image_processor.do_normalize
        mean, deviation = (image_processor.image_mean, image_processor.image_std) if normalizes else (0.0, 1.0)
        self.register_buffer("mean", torch.tensor(mean) / scale, persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation) / scale, persistent=False)

    def normalized(self, pixels: Tensor) -> Tensor:
        """From bytes [..., height, width, 3] to what the processor gives, [..., 3, height, width]."""
        return ((pixels.float() - self.mean) / self.deviation).movedim(-1, -3)

    def see(self, pixels: Tensor, start: Tensor) -> Tensor:
        """Keeps the embeddings of one tile [side, side, 3] for the positions from `start` [1] on, and gives them."""
        parts = self.model.model
        features = parts.vision_model(pixel_values=self.normalized(pixels.unsqueeze(0))).last_hidden_state
        embeddings = parts.connector(features)[0]
        self.model.get_input_embeddings().seen.index_copy_(0, start + torch.arange(len(embeddings)), embeddings)
        return embeddings
