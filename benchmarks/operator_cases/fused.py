"""The operators of target `cpu`, each reached by exporting a module."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.operator_cases.case import Exported
from benchmarks.operator_cases.tensors import IMAGE, TOKENS, integers, normal


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def _computing(function: Callable[..., Any]) -> Callable[[], nn.Module]:
    return functools.partial(Function, function)


class BetweenLayers(nn.Module):
    """The inputs of the function have a second reader, so that it cannot become a part of the layer before it."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function
        self.before, self.beside, self.after = (nn.Conv2d(96, 96, 1) for _ in range(3))

    def forward(self, *images: Tensor) -> list[Tensor]:
        operands = [self.before(image) for image in images]
        return [self.after(self.function(*operands)), *map(self.beside, operands)]


class TiedEmbedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table, self.head = nn.Embedding(2048, 384), nn.Linear(384, 2048, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        rows = self.table(tokens)
        return rows, self.head(rows[:1])


class Joined(nn.Module):
    def __init__(self, *readers: nn.Module) -> None:
        super().__init__()
        self.readers = nn.ModuleList(readers)

    def forward(self, *images: Tensor) -> list[Tensor]:
        return [reader(torch.cat(images, 3).permute(0, 3, 1, 2)) for reader in self.readers]


class AttentionAndProjection(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(64, 64)

    def forward(self, *operands: Tensor) -> Tensor:
        return self.projection(functional.scaled_dot_product_attention(*operands))


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.experts = nn.Linear(768, 8 * 256, bias=False)

    def forward(self, rows: Tensor, choices: Tensor) -> Tensor:
        return self.experts(rows).unflatten(1, (8, 256)).gather(1, choices.unsqueeze(2).expand(-1, -1, 256))


def _capped_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return ((query @ key.mT * 0.125 / 50).tanh() * 50).softmax(-1) @ value


def _rotate_pairs(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin


def _inverted_residual() -> nn.Module:
    expand, depthwise = nn.Conv2d(24, 144, 1), nn.Conv2d(144, 144, 3, padding=1, groups=144)
    return nn.Sequential(expand, nn.ReLU6(), depthwise, nn.ReLU6(), nn.Conv2d(144, 24, 1))


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin


def _layers() -> Iterator[Exported]:
    dense = functools.partial(nn.Conv2d, 64, 64, 3, padding=1)
    depthwise = functools.partial(nn.Conv2d, 96, 96, 3, padding=1, groups=96)
    linear, rows = functools.partial(nn.Linear, 384, 384), normal(197, 384)
    for prefix, recipe in (("", ""), ("quantized_", "int8")):
        yield Exported(f"{prefix}conv2d", dense, normal(1, 64, 28, 28), recipe=recipe)
        yield Exported(f"{prefix}conv2d", depthwise, normal(*IMAGE), recipe=recipe, note="depthwise")
        yield Exported(f"{prefix}linear", linear, rows, recipe=recipe)
        yield Exported("inverted_residual", _inverted_residual, normal(1, 24, 56, 56), recipe=recipe, note=recipe)
    yield Exported("avg_pool2d", functools.partial(nn.AvgPool2d, 2), normal(*IMAGE))
    yield Exported("max_pool2d", functools.partial(nn.MaxPool2d, 3, 2, 1), normal(*IMAGE))
    parts = (normal(1, 56, 56, 96), normal(1, 56, 56, 96, seed=1))
    yield Exported("joined_layer", lambda: Joined(nn.Conv2d(192, 64, 1)), *parts)
    yield Exported(
        "join_columns",
        lambda: Joined(nn.Conv2d(192, 8, 1), nn.Conv2d(192, 192, 3, groups=192)),
        *parts,
        alone=lambda *images: torch.cat(images, 3),
    )
    for size in (4, 8):
        grouped = functools.partial(nn.Conv2d, 96, 96, 3, padding=1, groups=96 // size)
        yield Exported("conv2d", grouped, normal(*IMAGE), note=f"groups of {size}")
    yield Exported("conv2d", functools.partial(nn.Conv2d, 96, 3, 3, padding=1), normal(*IMAGE), note="three columns")
    yield Exported("grouped_linear", linear, rows, recipe="int8-grouped")


def _between_layers() -> Iterator[Exported]:
    x, y = normal(*IMAGE), normal(*IMAGE, seed=1)
    for operator, function, inputs in (
        ("quantized_avg_pool2d", nn.AvgPool2d(2), (x,)),
        ("quantized_add", lambda x, y: x + y, (x, y)),
        ("quantized_mul", lambda x, y: x * y, (x, y)),
    ):
        yield Exported(operator, functools.partial(BetweenLayers, function), *inputs, recipe="int8", alone=function)


def _transformers() -> Iterator[Exported]:
    query, key, value = (normal(1, 12, 197, 64, seed=seed) for seed in range(3))
    yield Exported("attention", _computing(functional.scaled_dot_product_attention), query, key, value)
    attend = functional.scaled_dot_product_attention
    yield Exported("rounded_attention", AttentionAndProjection, query, key, value, recipe="int8", alone=attend)
    yield Exported("bmm_transposed", _computing(lambda a, b: a @ b.mT), query, key)
    yield Exported("normalize", functools.partial(nn.LayerNorm, 768), normal(*TOKENS))
    angles = normal(1, 197, 1, 64)
    yield Exported("rotate_halves", _computing(_rotate), normal(1, 197, 12, 64), angles.cos(), angles.sin())
    yield Exported("rotate_pairs", _computing(_rotate_pairs), normal(1, 197, 12, 64), angles.cos(), angles.sin())
    yield Exported("decoder_attention", _computing(_capped_attention), query, key, value)
    yield Exported("expert_linear", Experts, normal(197, 768), integers(197, 2, below=8))
    yield Exported("gate", _computing(lambda x: functional.silu(x[..., :384]) * x[..., 384:]), normal(*TOKENS))
    tokens = integers(512, below=2048)
    yield Exported("packed_embedding", TiedEmbedding, tokens)
    yield Exported("grouped_embedding", TiedEmbedding, tokens, recipe="int8-grouped")


def _images() -> Iterator[Exported]:
    x = normal(*IMAGE)
    yield Exported("pointwise", functools.partial(nn.PReLU, 96), x, note="PReLU")
    yield Exported("pointwise", _computing(lambda x: x + (0.5 * x).sin().square() / 0.5), x, note="a chain")
    yield Exported("group_norm", functools.partial(nn.GroupNorm, 32, 96), x)
    for mode in ("nearest", "bilinear"):
        yield Exported("resize", functools.partial(nn.Upsample, None, 2.5, mode), normal(1, 32, 56, 56), note=mode)


def _recurrent() -> Iterator[Exported]:
    """PyTorch's time also holds the product with the input, which narrow inputs keep small."""
    for cell in (nn.LSTM, nn.GRU):
        yield Exported("recurrence", functools.partial(cell, 8, 256), normal(100, 1, 8), note=cell.__name__)


def cases() -> list[Exported]:
    return [*_layers(), *_between_layers(), *_transformers(), *_images(), *_recurrent()]
