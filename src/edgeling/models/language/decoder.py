"""Llama with a static cache, for checkpoints in Meta's layout, which need no transformers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .architecture import Architecture
from .cache_rows import CacheRows


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Feature i pairs with feature i + head_dim / 2."""
    half = x.shape[-1] // 2
    return x * cos + torch.cat((-x[..., half:], x[..., :half]), dim=-1) * sin


class Attention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.widths, self.head_dim = shape.qkv_widths, shape.head_dim
        self.qkv = nn.Linear(shape.width, sum(self.widths), bias=False)
        self.output = nn.Linear(self.widths[0], shape.width, bias=False)
        self.keys = CacheRows(shape.kv_heads, shape.context, shape.head_dim, shape.cache)
        self.values = CacheRows(shape.kv_heads, shape.context, shape.head_dim, shape.cache)

    def forward(self, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        parts = zip(self.qkv(x).split(self.widths, dim=-1), self.widths, strict=True)
        q, k, v = (part.view(*x.shape[:2], width // self.head_dim, self.head_dim) for part, width in parts)
        q = _rotate(q.transpose(1, 2), cos, sin)
        k = _rotate(k.transpose(1, 2), cos, sin)
        keys, values = self.keys(k, positions), self.values(v.transpose(1, 2), positions)
        mixed = F.scaled_dot_product_attention(q, keys, values, attn_mask=mask, enable_gqa=True)
        return self.output(mixed.transpose(1, 2).reshape(*x.shape[:2], self.widths[0]))


class FeedForward(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.hidden = shape.hidden
        self.gate_up = nn.Linear(shape.width, 2 * shape.hidden, bias=False)
        self.down = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x).split([self.hidden, self.hidden], dim=-1)
        return self.down(F.silu(gate) * up)


class Layer(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.attention = Attention(shape)
        self.feed_forward_norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.feed_forward = FeedForward(shape)

    def forward(self, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x), positions, cos, sin, mask)
        return x + self.feed_forward(self.feed_forward_norm(x))


class Decoder(nn.Module):
    frequencies: Tensor
    appends_only = False

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.architecture = shape
        self.context, self.chunk, self.vocabulary = shape.context, shape.chunk, shape.vocabulary
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, shape.norm_eps)
        self.head = nn.Linear(shape.width, shape.vocabulary, bias=False)
        if shape.tied:
            self.head.weight = self.embedding.weight
        frequencies = torch.tensor(shape.rope.frequencies * 2, dtype=torch.float32, device="cpu")
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(self, tokens: Tensor, start: Tensor) -> Tensor:
        """The logits [1, vocabulary] of the token after `tokens` [1, n], whose first has the position `start` [1].

        The cache must hold the positions before `start`. What it holds beyond them is never seen.
        """
        shape = self.architecture
        positions = start + torch.arange(tokens.shape[1])
        mask = torch.arange(shape.context)[None, :] <= positions[:, None]
        angles = positions[:, None].float() * self.frequencies
        cos, sin = angles.cos(), angles.sin()
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, positions, cos, sin, mask)
        return self.head(self.norm(x)[:, -1])
