"""Programs that reach attention on a narrow cache, the rotation of pairs, and the layers of experts."""

import torch
from harness import Function
from kernel_zoo import FourBitLayer, Zoo
from torch import nn
from torch.export import Dim

from edgeling.models.language.cache_rows import CacheRows

KINDS = ("decoder_steps",)
LOWEST = torch.finfo(torch.float32).min


def repeated(heads, times):
    batch, count, tokens, features = heads.shape
    return heads[:, :, None].expand(batch, count, times, tokens, features).reshape(batch, -1, tokens, features)


def spelled_attention(query, keys, values, is_open, cap=None, closed=LOWEST):
    """As transformers writes it."""
    keys, values = (repeated(heads, query.shape[1] // heads.shape[1]) for heads in (keys, values))
    scores = query @ keys.transpose(2, 3) * query.shape[-1] ** -0.5
    if cap:
        scores = (scores / cap).tanh() * cap
    return (scores + torch.where(is_open, 0.0, closed)).softmax(-1) @ values


def rotated_pairs(x, cos, sin):
    return x * cos + torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin


def chosen_experts(m, rows, choices):
    by_expert = m.experts(rows).unflatten(1, (5, -1))
    return by_expert.gather(1, choices.unsqueeze(2).expand(-1, -1, by_expert.shape[2]))


def _narrow_attention(m, query, new, positions, angles):
    """Its keys are float16 and its values int8, and it sees the last 20 positions."""
    keys, values = m.keys(new, positions), m.values(new, positions)
    age = positions[:, None] - torch.arange(40)
    return spelled_attention(rotated_pairs(query, angles.cos(), angles.sin()), keys, values, (age >= 0) & (age < 20), 2)


def _narrow_module(features):
    return Function(
        _narrow_attention, keys=CacheRows(2, 40, features, "float16"), values=CacheRows(2, 40, features, "int8")
    )


def _call(start, count, features):
    heads = (torch.randn(1, number, count, features) for number in (4, 2))
    return *heads, torch.arange(start, start + count), torch.randn(count, features)


def _experts():
    return Function(chosen_experts, experts=nn.Linear(32, 80, bias=False))


def programs():
    """Each as its name, its module, its cases and the options of its export."""
    length = Dim("n", min=1, max=5)
    shapes = (({2: length}, {2: length}, {0: length}, {0: length}),)
    calls = [_call(0, 3, 4), _call(3, 1, 4), _call(30, 2, 4)]
    yield "float_narrow_cache", _narrow_module(4), calls, {"dynamic_shapes": shapes}
    routed = [(torch.randn(3, 32), torch.randint(5, (3, 2)))]
    yield "float_experts", _experts(), routed, {}
    yield "group_wise_experts", _experts(), routed, {"quantize": "int4"}
    four_bits = Function(lambda m, rows: m.layer(rows) + rows[:, :20], layer=FourBitLayer(64, 20))
    yield "group_wise_rows", four_bits, [(torch.randn(5, 64),)], {}


def _both(m, rows, choices, *call):
    return m.experts(rows, choices), m.attention(*call)


def zoo(kind):
    torch.manual_seed(1)
    module = Function(_both, experts=_experts(), attention=_narrow_module(38))
    return Zoo(module, (torch.randn(9, 32), torch.randint(5, (9, 2)), *_call(0, 33, 38)))
