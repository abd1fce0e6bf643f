import torch
import torch.nn.functional as F
from harness import Function, check, operators
from torch import nn
from torch.export import Dim

ATTENTION = "edgeling::attention.out"


def test_masks_causality_and_grouped_heads():
    def variants(q, k, v, keep, bias):
        attend = F.scaled_dot_product_attention
        return (
            attend(q, k, v, scale=0.3),
            attend(q, k, v, keep),
            attend(q, k, v, bias),
            attend(q, k, v, bias[:, :1]),
            attend(q, k, v, is_causal=True),
            attend(k, q, q, is_causal=True),
            attend(q, k[:, :2], v[:, :2], enable_gqa=True),
            attend(q[0], k[0], v[0], bias),
            attend(q[0, 0], k[0, 0], v[0, 0]),
            attend(q[None], k[None], v[None].sin(), keep),
        )

    keep = torch.rand(2, 1, 53, 70) > 0.5
    keep[1, 0, 4] = False  # a query that sees nothing gives zeros
    inputs = (
        torch.randn(2, 4, 53, 12),
        torch.randn(2, 4, 70, 12),
        torch.randn(2, 4, 70, 19),
        keep,
        torch.randn(53, 70),
    )
    assert operators(check(variants, inputs, threads=2)).count(ATTENTION) == 10


def test_attention_that_is_written_out_is_fused_and_keeps_its_nan():
    def attend(q, k, v, mask):
        heads = (q * 0.5 @ k.mT / 3 + mask).softmax(-1) @ v
        return heads, (mask[:, 0] + q[:, 0] @ k[:, 0].mT).softmax(-1) @ v[:, 0]

    mask = torch.randn(2, 1, 5, 5)
    mask[0, 0, 2] = -torch.inf
    assert operators(check(attend, (*torch.randn(3, 2, 3, 5, 8), mask))).count(ATTENTION) == 2


def test_weights_that_are_also_returned_are_computed():
    def attend(q, k, v):
        weights = (q @ k.mT).softmax(-1)
        return weights @ v, weights

    assert ATTENTION not in operators(check(attend, tuple(torch.randn(3, 2, 3, 5, 8))))


def test_heads_are_read_where_the_projection_wrote_them():
    def packed(m, x):
        q, k, v = m.qkv(x).reshape(*x.shape[:2], 3, 2, 8).permute(2, 0, 3, 1, 4).unbind()
        return m.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape))

    def split(m, x):
        q, k, v = (part.unflatten(-1, (2, 8)).transpose(1, 2) for part in m.qkv(x).split(16, -1))
        return m.out(((q * 0.3 @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2))

    dims = ({0: Dim("n", min=1, max=3), 1: Dim("t", min=1, max=60)},)
    for function in (packed, split):
        module = Function(function, qkv=nn.Linear(16, 48), out=nn.Linear(16, 16))
        calls = [(torch.randn(n, t, 16),) for n, t in ((2, 7), (1, 1), (3, 60))]
        for program in (check(module, *calls, dynamic_shapes=dims), check(module, (torch.randn(1, 9, 16),))):
            kernels = [name for name in operators(program) if name.endswith(".out")]
            assert kernels == ["edgeling::linear.out", ATTENTION, "edgeling::linear.out"]
