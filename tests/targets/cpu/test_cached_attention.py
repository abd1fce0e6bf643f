"""Attention on a cache, however a model spells it and however the cache is stored."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import Function, check, operators
from torch.export import Dim
from zoo_decoders import LOWEST, repeated, spelled_attention

import edgeling
from edgeling.models.language.cache_rows import CacheRows

CONTEXT = 150
TOKENS = Dim("tokens", min=1, max=100)
SHAPES = (*[{2: TOKENS}] * 3, {0: TOKENS}, {0: TOKENS})
RUNS = ((0, 2), (2, 1), (3, 1), (4, 91), (95, 1), (96, 1), (97, 52), (149, 1), (0, 1))
MASKS = {
    "window": lambda key, query: (key <= query) & (key >= query - 40),
    "shut": lambda key, query: (key <= query) & (query % 2 == 0),
}


def with_repeats(query, keys, values, is_open):
    times = query.shape[1] // keys.shape[1]
    return F.scaled_dot_product_attention(query, repeated(keys, times), repeated(values, times), is_open)


def with_inverted_mask(query, keys, values, is_open):
    return F.scaled_dot_product_attention(query, keys, values, torch.where(~is_open, LOWEST, 0.0), enable_gqa=True)


SPELLINGS = {
    "repeats": with_repeats,
    "lowest": spelled_attention,
    "infinity": lambda *operands: spelled_attention(*operands, closed=-math.inf),
    "inverted": with_inverted_mask,
    "capped": lambda *operands: spelled_attention(*operands, cap=1.5),
}


def cached(attend, precision="float32", key_heads=2):
    def forward(m, query, key, value, positions, is_open):
        return attend(query, m.keys(key, positions), m.values(value, positions), is_open)

    keys, values = (CacheRows(key_heads, CONTEXT, features, precision) for features in (12, 70))
    return Function(forward, keys=keys, values=values)


def call(start, count, mask="window", key_heads=2):
    positions = torch.arange(start, start + count)
    sizes = ((6, 12), (key_heads, 12), (key_heads, 70))
    operands = (torch.randn(1, heads, count, features) for heads, features in sizes)
    return (*operands, positions, MASKS[mask](torch.arange(CONTEXT), positions[:, None]))


def assert_reads_in_place(program):
    names = {name.partition("::")[2].partition(".")[0] for name in operators(program)}
    assert names & {"attention", "decoder_attention"} and not names & {"expand_copy", "bmm", "where"}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_is_one_operator_even_where_a_query_sees_no_key(spelling):
    calls = [call(*run, mask) for mask in MASKS for run in RUNS]
    assert_reads_in_place(check(cached(SPELLINGS[spelling]), *calls, dynamic_shapes=SHAPES, threads=2))


@pytest.mark.parametrize(("precision", "key_heads"), [("float16", 2), ("int8", 2), ("int8", 1)])
def test_a_narrow_cache_is_never_widened_whole(precision, key_heads):
    calls = [call(*run, mask, key_heads) for mask in MASKS for run in RUNS]
    program = check(cached(spelled_attention, precision, key_heads), *calls, dynamic_shapes=SHAPES, threads=2)
    assert_reads_in_place(program)
    assert operators(program).count("aten::_to_copy.out") == 2  # Of the new keys and the new values.


def test_the_keys_before_a_window_are_not_read():
    module = cached(with_repeats)
    program = edgeling.export(module, call(0, 2), dynamic_shapes=(SHAPES,))
    first, *later = call(0, 50), call(50, 45), call(95, 1), call(96, 7)
    with edgeling.load(program.buffer) as model:
        model(first[0], first[1] * torch.nan, first[2] * torch.nan, *first[3:])
        module(*first)
        results = [(model(*inputs), module(*inputs)) for inputs in later]
    for ours, expected in results[1:]:
        torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize(
    "attend",
    [
        lambda q, k, v, is_open: spelled_attention(q, k, v, is_open, closed=-3.0),
        lambda q, k, v, is_open: spelled_attention(q, k.repeat(1, 3, 1, 1), v.repeat(1, 3, 1, 1), is_open),
        lambda q, k, v, is_open: with_repeats(
            q, repeated(k, 3), v[:, None].expand(1, 3, -1, -1, -1).flatten(1, 2), None
        ),
        lambda q, k, v, is_open: ((q[:, :2] @ k.mT / 2).tanh() * 3).softmax(-1) @ v,
    ],
    ids=["a mild mask", "tiled heads", "tiled values", "two caps"],
)
def test_what_only_looks_alike_keeps_its_meaning(attend):
    check(cached(attend), call(0, 5), call(5, 5))
