import math

import pytest
import torch
import torch.nn.functional as F
from harness import Function, check, operators
from torch.export import Dim
from zoo_decoders import rotated_pairs

import edgeling
from edgeling.quantize import GroupWise


def turned(x):
    half = x.shape[-1] // 2
    return torch.cat((-x[..., half:], x[..., :half]), -1)


@pytest.mark.parametrize("batches_of_angles", [1, 3])
def test_a_rotation_reads_its_heads_where_the_projection_wrote_them(batches_of_angles):
    def rotate(rows, cos, sin):
        x = rows[..., 12:48].unflatten(-1, (6, 6)).transpose(1, 2)
        return (x * cos[:, None] + turned(x) * sin[:, None]).transpose(1, 2)

    angles = [torch.randn(batches_of_angles, 5, 6) for _ in range(2)]
    assert operators(check(rotate, (torch.randn(3, 5, 60), *angles))) == ["edgeling::rotate_halves.out"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, c, s: x * c + torch.cat((-x[..., :4], x[..., 4:]), -1) * s,
        lambda x, c, s: x * c + torch.cat((-x[..., 5:], x[..., :5]), -1) * s,
        lambda x, c, s: x * c + turned(x.exp()) * s,
        lambda x, c, s: torch.add(x * c, turned(x) * s, alpha=2),
        lambda x, c, s: x * c.transpose(1, 2) + turned(x) * s.transpose(1, 2),
        lambda x, c, s: x * c[..., :1] + turned(x) * s[..., :1],
    ],
)
def test_what_only_looks_like_a_rotation_keeps_its_meaning(function):
    check(function, (torch.randn(2, 3, 3, 8), torch.randn(1, 3, 1, 8), torch.randn(1, 3, 1, 8)))


@pytest.mark.parametrize("activation", [F.silu, F.gelu, torch.sigmoid])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gate_is_one_operator(activation, order):
    def gated(x):
        gate, passed = x.chunk(2, -1)[::order]
        return passed * activation(gate)

    assert operators(check(gated, (torch.randn(300, 2, 74),), threads=2)) == ["edgeling::gate.out"]


def test_a_half_that_gates_itself_keeps_its_meaning():
    check(lambda x: (F.silu(x[:, :4]) * x[:, :4], F.leaky_relu(x[:, :4], 0.3) * x[:, 4:]), (torch.randn(3, 8),))


def attend(m, query, key, value, positions, mask):
    m.keys.index_copy_(2, positions, key)
    m.values.index_copy_(2, positions, value)
    return F.scaled_dot_product_attention(query, m.keys, m.values, mask, enable_gqa=True)


def cached_attention(fill=0.0):
    return Function(attend, keys=torch.full((2, 2, 150, 12), fill), values=torch.full((2, 2, 150, 70), fill))


def call(start, count, closed=lambda key, query: key > query):
    positions = torch.arange(start, start + count)
    mask = ~closed(torch.arange(150), positions[:, None] + torch.zeros(2, 1, 1, 1, dtype=torch.int64))
    operands = (torch.randn(2, heads, count, features) for heads, features in ((6, 12), (2, 12), (2, 70)))
    return (*operands, positions, mask)


TOKENS = Dim("tokens", min=1, max=100)
SHAPES = (*[{2: TOKENS}] * 3, {0: TOKENS}, {2: TOKENS})
MASKS = {
    "causal": lambda key, query: key > query,
    "window": lambda key, query: (key > query) | (key < query - 40),
    "lengths": lambda key, query: key > query * torch.tensor([0, 1]).view(2, 1, 1, 1),
    "shut": lambda key, query: (key > query) | (query % 2 == 1),
}


@pytest.mark.parametrize("closed", MASKS.values(), ids=MASKS)
def test_attention_over_a_cache(closed):
    runs = ((0, 2), (2, 1), (3, 1), (4, 91), (95, 1), (96, 1), (97, 52), (149, 1), (0, 1))
    check(cached_attention(), *(call(*run, closed) for run in runs), dynamic_shapes=SHAPES, threads=2)


def test_the_empty_part_of_a_cache_is_not_read():
    program = edgeling.export(cached_attention(torch.nan), call(0, 2), dynamic_shapes=(SHAPES,))
    clean = cached_attention()
    with edgeling.load(program.buffer) as model:
        for inputs in (call(0, 37), call(37, 1), call(38, 3)):
            torch.testing.assert_close(model(*inputs), clean(*inputs))


def separate_halves(x, cos, sin):
    (first, second), cos, sin = x.chunk(2, -1), cos[..., :3], sin[..., :3]
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1)


@pytest.mark.parametrize("heads_first", [False, True])
@pytest.mark.parametrize(("rotate", "name"), [(separate_halves, "rotate_halves"), (rotated_pairs, "rotate_pairs")])
def test_the_other_forms_of_a_rotation_are_one_operator_too(rotate, name, heads_first):
    def function(rows, cos, sin):
        x = rows[..., 12:48].unflatten(-1, (6, 6))
        if heads_first:
            return rotate(x.transpose(1, 2), cos, sin).transpose(1, 2)
        return rotate(x, cos[:, None], sin[:, None])

    used = operators(check(function, (torch.randn(3, 5, 60), torch.randn(5, 6), torch.randn(5, 6))))
    assert used[-1] == f"edgeling::{name}.out" and "aten::permute_copy.out" not in used


def metas_rotation(x, cos, sin, join, order=1):
    a, b = x.unflatten(-1, (-1, 2)).unbind(-1)[::order]
    return join(a * cos - b * sin, a * sin + b * cos).flatten(3)


@pytest.mark.parametrize(
    "join", [lambda a, b: torch.stack((a, b), -1), lambda a, b: torch.cat((a[..., None], b[..., None]), -1)]
)
def test_a_rotation_of_separate_pairs(join):
    x, (cos, sin) = torch.randn(2, 5, 3, 6), torch.randn(2, 1, 5, 1, 3)
    assert operators(check(lambda *inputs: metas_rotation(*inputs, join), (x, cos, sin)))[-1].endswith(
        "rotate_pairs.out"
    )
    check(lambda *inputs: metas_rotation(*inputs, join, order=-1), (x, cos, sin))
    for angles in (torch.randn(2, 5, 3, 3), torch.randn(2, 5, 1, 1)):  # Each head has its own, or all pairs have one.
        check(lambda *inputs: metas_rotation(*inputs, join), (x, *angles))


def test_gelu_spelled_out_joins_its_layer():
    def gelu(m, x, cubic=0.044715):
        x = m.layer(x)
        return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + cubic * torch.pow(x, 3.0))))

    layer, inputs = torch.nn.Linear(8, 20), (torch.randn(3, 8) * 3,)
    assert operators(check(Function(gelu, layer=layer), inputs)) == ["edgeling::linear.out"]
    check(Function(lambda m, x: gelu(m, x, cubic=0.05), layer=layer), inputs)


def projections(m, x, positions):
    query, key, value = (layer(x).view(1, -1, 2, 16).transpose(1, 2) for layer in (m.query, m.key, m.value))
    m.cache.index_copy_(2, positions, key + value)
    return query, m.cache * 1, F.silu(m.gate(x)) * m.up(x)


@pytest.mark.parametrize(
    ("options", "layers"),
    [
        ({}, 2),
        ({"quantize": GroupWise(bits=8), "decibels": 35}, 2),
        ({"quantize": GroupWise(bits=8, float_modules=["key"]), "decibels": 35}, 4),
    ],
)
def test_a_decoders_layers_of_one_input_are_joined(options, layers):
    names = ("query", "key", "value", "gate", "up")
    parts = {name: torch.nn.Linear(64, 32, bias=name != "key") for name in names}
    module = Function(projections, cache=torch.zeros(1, 2, 9, 16), **parts)
    program = check(module, (torch.randn(1, 3, 64), torch.arange(3)), **options)
    assert sum("linear" in name for name in operators(program)) == layers
