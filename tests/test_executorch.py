"""Each of the two compilers with each of the two runtimes."""

import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_matches, assert_runs_like
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

import edgeling

exir = pytest.importorskip("executorch.exir")
portable_lib = pytest.importorskip("executorch.extension.pybindings.portable_lib")


def convolutional():
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Hardswish(), nn.MaxPool2d(2)]
    module = nn.Sequential(
        *layers, nn.Conv2d(4, 4, 3, groups=4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    )
    return module.eval(), [(torch.randn(2, 3, 8, 8),) for _ in range(2)], None


def dynamic_attention():
    def attend(m, tokens):
        query, key, value = m.project(m.norm(m.embed(tokens))).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return F.gelu(mixed.transpose(1, 2).flatten(2)), mixed.mean(2) / tokens.shape[1]

    module = Function(attend, embed=nn.Embedding(10, 8), norm=nn.LayerNorm(8), project=nn.Linear(8, 24))
    return module, [(torch.randint(10, (2, n)),) for n in (5, 2, 12)], (({1: Dim("n", min=2, max=12)},),)


def branches():
    def choose(x):
        first = torch.cond(x.sum() > 0, lambda v: v + 1, lambda v: v.cos(), (x,))
        return {"first": first, "second": torch.cond(first.sum() > 9, lambda v: v * 2, lambda v: -v, (first,))}

    return Function(choose), [(torch.full((4,), value),) for value in (0.5, -1.0, 3.0)], None


def one_branch():
    module = Function(lambda x: {"y": torch.cond(x.sum() > 0, lambda v: v + 1, lambda v: v.cos(), (x,)) * x})
    return module, branches()[1], None


def beyond_stock_kernels():
    def compute(m, x):
        whole = (x * 9).long()
        parts = *x.unbind(1), *x.split(1, 1), F.pad(x, (1, -2, -1, 1)), whole % -4, whole % (whole | 1), whole << 1
        return *parts, F.rms_norm(x, (5,)), m.conv(x), m.deconv(x)

    options = {"stride": (2, 1, 2), "padding": 1, "dilation": (2, 1, 1)}
    layers = {
        "conv": nn.Conv3d(2, 3, 3, **options),
        "deconv": nn.ConvTranspose3d(2, 4, 3, output_padding=(1, 0, 1), **options),
    }
    calls = [(torch.randn(n, 2, 6, 4, 5),) for n in (2, 3)]
    return Function(compute, **layers), calls, (({0: Dim("n", min=2, max=4)},),)


def state():
    module = Function(lambda m, x: x - m.level.mul_(0.5).add_(x), level=torch.full((3,), 2.0))
    return module, [(torch.randn(3),) for _ in range(3)], None


def recurrent():
    shapes = ({0: Dim("length", min=1, max=9)},)
    return nn.LSTM(3, 4, bidirectional=True).eval(), [(torch.randn(n, 2, 3),) for n in (4, 9, 1)], shapes


def size_arithmetic():
    def compute(x):
        n = x.shape[0]
        return x.reshape(-1, 2) * n**-0.5, x[: n // 3] + (3 - n) % 4, x * x.sum().item(), torch.ones(2)

    return Function(compute), [(torch.randn(n),) for n in (8, 6, 12)], (({0: Dim.AUTO(min=6, max=12)},),)


def our_compiler(module, inputs, shapes):
    return edgeling.export(module, inputs, "portable", shapes).buffer


def their_compiler(module, inputs, shapes=None, partitioner=None):
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    exported = torch.export.export(module, inputs, dynamic_shapes=shapes)
    config = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["level"])])
    return exir.to_edge_transform_and_lower(exported, partitioner=partitioner).to_executorch(config).buffer


def assert_their_runtime_agrees(data, module, calls):
    loaded = portable_lib._load_for_executorch_from_buffer(data, program_verification=portable_lib.Verification(1))
    assert_runs_like(
        loaded.forward, Function(lambda m, x: pytree.tree_leaves(m.inner(*x)), inner=module), [(c,) for c in calls]
    )


@pytest.mark.parametrize(
    "case", [convolutional, dynamic_attention, branches, state, recurrent, size_arithmetic, beyond_stock_kernels]
)
def test_our_files_on_both_runtimes(case):
    module, calls, shapes = case()
    data = our_compiler(module, calls[0], shapes)
    assert_runs_like(edgeling.load(data), module, calls)
    assert_their_runtime_agrees(data, module, calls)


@pytest.mark.parametrize("case", [convolutional, dynamic_attention, one_branch, state])
def test_their_files_on_both_runtimes(case):
    module, calls, shapes = case()
    data = their_compiler(module, calls[0], shapes)
    assert_runs_like(edgeling.load(data), module, calls)
    assert_their_runtime_agrees(data, module, calls)


def test_our_int8_table_on_their_runtime():
    pytest.importorskip("executorch.kernels.quantized")
    table, tokens = nn.Embedding(8192, 32).eval(), torch.randint(8192, (2, 5))
    data = edgeling.export(table, (tokens,), "portable", quantize="int8-dynamic").buffer
    (theirs,) = portable_lib._load_for_executorch_from_buffer(data).forward((tokens,))
    assert len(data) < table.weight.nbytes / 3
    assert_matches(theirs, edgeling.load(data)(tokens))


def test_their_channels_last_file_takes_any_layout():
    module = Function(lambda m, x: m.conv(x).relu() + 1, conv=nn.Conv2d(3, 4, 3)).to(memory_format=torch.channels_last)
    image = torch.randn(2, 3, 6, 5)
    laid_out = image.to(memory_format=torch.channels_last)
    assert_runs_like(edgeling.load(their_compiler(module, (laid_out,))), module, [(laid_out,), (image,)])


def test_their_file_that_changes_an_input():
    module = Function(lambda x: x.mul_(2) + 1)
    assert_runs_like(edgeling.load(their_compiler(module, (torch.ones(3),))), module, [(torch.randn(3),)])


def test_their_file_with_keyword_inputs():
    class Scale(nn.Module):
        def forward(self, x, *, gain):
            return [x * gain]

    exported = torch.export.export(Scale(), (torch.ones(2),), {"gain": torch.ones(1)})
    model = edgeling.load(exir.to_edge(exported).to_executorch().buffer)
    assert_matches(model(torch.ones(2), gain=torch.tensor([3.0])), [torch.full((2,), 3.0)])


def test_a_foreign_delegate_is_refused_by_name():
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    data = their_compiler(nn.Linear(2, 2).eval(), (torch.ones(1, 2),), partitioner=[XnnpackPartitioner()])
    with pytest.raises(edgeling.ProgramError, match=r"XnnpackBackend.*edgeling export"):
        edgeling.load(data)


def test_their_file_that_keeps_linear_whole():
    module, x = nn.Linear(5, 3).eval(), torch.randn(2, 4, 5)
    config = exir.EdgeCompileConfig(preserve_ops=[torch.ops.aten.linear.default])
    data = exir.to_edge(torch.export.export(module, (x,)), compile_config=config).to_executorch().buffer
    assert b"aten::linear" in data
    assert_runs_like(edgeling.load(data), module, [(x,)])
