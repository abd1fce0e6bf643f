"""Kernels that only ExecuTorch's compiler calls for, and decompositions that only its runtime needs."""

import pytest
import torch
from harness import Function
from torch.nn import functional

import edgeling

exir = pytest.importorskip("executorch.exir")
aten, quantized = torch.ops.aten, torch.ops.quantized_decomposed


def agree_in_stock_file(function, *inputs, keep=()):
    """`keep` stops its compiler from decomposing operators that its runtime has kernels for."""
    config = exir.EdgeCompileConfig(_check_ir_validity=False, preserve_ops=list(keep))
    edge = exir.to_edge(torch.export.export(Function(function), inputs), compile_config=config)
    buffer = edge.to_executorch().buffer
    assert all(operator.name().partition(".")[0].encode() in buffer for operator in keep)
    torch.testing.assert_close(list(edgeling.load(buffer)(*inputs)), list(function(*inputs)))


def test_operators_that_edgeling_writes_in_other_ways():
    def variety(x):
        shaped = aten.t_copy(x[0]), aten.transpose_copy(x, 0, 2), aten.narrow_copy(x, 1, -3, 2), x[:1].squeeze(0)
        parts = *aten.unbind_copy(x, 0), *aten.split_copy(x, 3, 1), x.unsqueeze(-1), x.to(torch.int32), x.clone()
        filled = aten.fill(x, x[0, 0, 0]), aten.copy(x, x[0].double()), aten.zeros([2]), aten.ones([3])
        return *shaped, *parts, *filled, aten.add.Scalar(x, 2, 3), aten.rsub.Scalar(x, 2, 3), x.max(), x.mean()

    keep = aten.t_copy, aten.transpose_copy.int, aten.narrow_copy, aten.unbind_copy.int, aten.split_copy.Tensor
    keep += aten.fill.Tensor, aten.zeros, aten.ones, aten.rsub.Scalar
    agree_in_stock_file(variety, torch.randn(2, 4, 3) * 5, keep=[getattr(each, "default", each) for each in keep])


def test_fused_quantized_operators():
    pytest.importorskip("executorch.kernels.quantized")

    def fused(table, scales, indices):
        return [
            quantized.embedding_byte(table, scales, scales * 3, 0, 255, indices),
            quantized.embedding_byte.dtype(table, scales, None, 0, 255, indices, dtype=torch.float16),
            quantized.embedding_4bit(table, scales, None, -8, 7, indices),
            quantized.embedding_2bit(table, scales, None, -2, 1, indices),
        ]

    table = torch.randint(256, (5, 8), dtype=torch.uint8)
    agree_in_stock_file(fused, table, torch.rand(5, 2), torch.tensor([4, 0, 4]))


def test_quantized_addition():
    pytest.importorskip("executorch.kernels.quantized")

    def add(a, b):
        x = quantized.dequantize_per_tensor(a, 0.1, 9, 0, 255, torch.uint8)
        y = quantized.dequantize_per_tensor(b, 0.3, 99, 0, 255, torch.uint8)
        return quantized.quantize_per_tensor(x + y, 0.27, 70, 0, 255, torch.uint8)

    a, b = torch.randint(256, (2, 500), dtype=torch.uint8)
    edge = exir.to_edge(torch.export.export(Function(add), (a, b)))
    buffer = edge.to_executorch(exir.ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True)).buffer
    assert b"quantized_decomposed::add" in buffer
    assert torch.equal(edgeling.load(buffer)(a, b), add(a, b))


def test_executorch_runs_the_decompositions_of_what_it_lacks():
    runtime = pytest.importorskip("executorch.extension.pybindings.portable_lib")

    def lacking(x, edges):
        ordered = *x.round().sort(dim=-1, stable=True), torch.bucketize(x, edges), x.cumprod(2), *x.cummax(3)
        pooled = functional.avg_pool3d(x, 2, 1, 1), *functional.max_pool3d(x, 2, return_indices=True)
        adapted = functional.adaptive_avg_pool3d(x, 2), *functional.adaptive_max_pool2d(x, 4, return_indices=True)
        resized = functional.interpolate(x, (7, 9), mode="bicubic")
        return (
            *ordered,
            *pooled,
            *adapted,
            resized,
            functional.silu(x),
            functional.hardswish(x),
            torch.fft.rfft(x).abs(),
        )

    inputs = torch.randn(2, 4, 5, 20), torch.linspace(-1, 1, 6)
    buffer = bytes(edgeling.export(Function(lacking), inputs, target="portable").buffer)
    results = runtime._load_for_executorch_from_buffer(buffer).forward(inputs)
    torch.testing.assert_close(results, list(lacking(*inputs)))
