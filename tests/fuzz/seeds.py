"""Writes the fuzzer's seeds, tiny programs that between them reach most kernels: `python -m fuzz.seeds FOLDER`."""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
import zoo_axes
import zoo_decoders
import zoo_layers
import zoo_pointwise
import zoo_sequences
import zoo_tiles
from fuzz.language_seeds import language_files
from fuzz.mcu_seeds import mcu_programs
from fuzz.vision_seeds import vision_programs
from harness import Function
from kernel_zoo import QuantizedLayer, by_token, requantized
from torch import nn

import edgeling
from edgeling.devtools import bundle
from edgeling.emit.assembly import Assembly, scalar_record
from edgeling.quantize import GroupWise

aten, quantized = torch.ops.aten, torch.ops.quantized_decomposed
BYTES = (-128, 127, torch.int8)
SPARES = (
    0,
    -1,
    3,
    70,
    2**20,
    2**31 - 1,
    -(2**31),
    2**40,
    2**62,
    2**63 - 1,
    -(2**63),
    None,
    1e-300,
    -1e30,
    float("inf"),
    float("nan"),
)


def _bounded(vector):
    torch._check(vector.shape[0] <= 8)
    return vector


# Each takes a float32 [1, 2, 4, 4] and an int64 [2] of indices.
GROUPS = {
    "arithmetic": lambda x, i: (x + i[0], x * 2, x / x.exp(), x % 2, x.pow(x), i // 2, i.fmod(2), i << 1, i**2, i & 1),
    "selection": lambda x, i: (
        torch.where(x > 0, x, 1),
        x.clamp(x[0, 1], x[0, 0]),
        x.masked_fill(x == 0, 2),
        x.to(torch.int8),
    ),
    "activations": lambda x, i: (F.gelu(x), F.elu(x), F.leaky_relu(x), F.hardtanh(x), x.round(), x.sigmoid(), F.glu(x)),
    "reductions": lambda x, i: (
        x.sum(1),
        x.mean((2, 3)),
        x.amax(2),
        x.var(3),
        x.prod(1),
        x.argmax(2),
        x.any(1),
        x.max(1),
    ),
    "scans": lambda x, i: (x.cumsum(2), x.cumprod(1), x.cummax(3), x.logcumsumexp(2), x.softmax(1), x.log_softmax(3)),
    "sorting": lambda x, i: (x.sort(2), x.topk(2), x.kthvalue(2), x.median(3), torch.searchsorted(x.flatten(), x)),
    "views": lambda x, i: (x.permute(0, 3, 1, 2), x[..., 1::2], x[0, 1], x.expand(2, 2, 4, 4), x.diagonal(1, 2, 3)),
    "strides": lambda x, i: (
        x.as_strided((2, 3), (2, 1), 1),
        x.unfold(3, 2, 1),
        x.flip(2),
        x.roll(1, 3),
        x.repeat(1, 2, 1, 1),
    ),
    "joining": lambda x, i: (
        torch.cat((x, x), 2),
        x.split((1, 3), 3),
        x.tril(1),
        F.pixel_unshuffle(x, 2),
        torch.stack((x, x)),
    ),
    "indexing": lambda x, i: (
        x[:, i, :, i],
        x.index_select(2, i),
        x.gather(3, i.view(1, 1, 1, 2)),
        F.embedding(i, x[0, 0]),
    ),
    "scattering": lambda x, i: (
        x[0, 0].index_put((i,), x[0, 1, :2], True),
        x[0, 0].scatter_add(1, i[None], x[0, 1]),
        x[0, 0].scatter_reduce(0, i[None], x[0, 1], "amax"),
        x.slice_scatter(x[..., :2], 3, 0, 4, 2),
        x.select_scatter(x[:, 0], 1, 1),
        x.masked_scatter(x > 0, x),
    ),
    "padding": lambda x, i: [F.pad(x, (1, 2, -1, 1), mode) for mode in ("constant", "reflect", "replicate")],
    "resizing": lambda x, i: (
        *(F.interpolate(x, (3, 5), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
        F.interpolate(x, scale_factor=0.7, mode="bilinear", antialias=True),
        F.grid_sample(x, x.view(1, 4, 4, 2), padding_mode="reflection", align_corners=False),
    ),
    "pooling": lambda x, i: (
        F.max_pool2d(x, 3, 2, 1, return_indices=True),
        F.avg_pool2d(x, 2, 1, 1),
        F.adaptive_avg_pool2d(x, 3),
        F.adaptive_max_pool2d(x, 3),
        F.avg_pool3d(x, 2),
        F.max_pool3d(x, 2),
    ),
    "norms": lambda x, i: (
        F.layer_norm(x, (4,), x[0, 0, 0]),
        F.group_norm(x, 2),
        F.batch_norm(x, *x[0, :, :2, 0].abs()),
    ),
    "products": lambda x, i: (
        x[0, 0] @ x[0, 1],
        x[0] @ x[0],
        x[0, 0].addmm(x[0, 0], x[0, 1]),
        i[None] @ i[:, None],
        torch.cdist(x, x),
    ),
    "convolutions": lambda x, i: (
        F.conv2d(x, x.view(4, 2, 2, 2), x[0, 0, 0], 1, 1),
        F.conv2d(x, x.view(2, 1, 4, 4), None, 2, 2, groups=2),
        F.conv_transpose2d(x, x.view(2, 4, 2, 2), None, 2, 1, 1),
        F.conv3d(x[None].double(), x.view(4, 1, 2, 2, 2).double()),
        F.fold(F.unfold(x, 2), 4, 2),
    ),
    "fourier": lambda x, i: (torch.fft.rfft2(x).abs(), torch.fft.irfft(torch.fft.rfft(x, 7)), torch.fft.fft(x, 3).real),
    "factories": lambda x, i: (
        torch.randn_like(x),
        torch.rand(3),
        torch.randint(5, (3,)),
        x.half().exp(),
        x.bfloat16() * 2,
    ),
    "compaction": lambda x, i: (x.nonzero(), x.masked_select(x > 0), i.repeat_interleave(i, output_size=1)),
    "counting": lambda x, i: (
        x.round().unique(return_inverse=True, return_counts=True),
        x.sign().unique(dim=2),
        x.round().unique_consecutive(return_counts=True),
        x.histc(5, -1, 1),
        _bounded(torch.bincount(i, x[0, 0, 0, :2], minlength=3)),
    ),
    "linear_algebra": lambda x, i: (
        torch.linalg.solve(x, x[0, 0], left=False),
        torch.linalg.cholesky_ex(x @ x.mT + torch.eye(4), upper=True).L,
        torch.linalg.solve_triangular(x, x[..., :2], upper=True, unitriangular=True),
        torch.linalg.svdvals(x[..., :3]),
        torch.linalg.pinv(x[..., :2, :], rtol=0.01),
    ),
    "others": lambda x, i: (
        *(
            torch.bucketize(x, x[0, 0, 0]),
            F.pdist(x[0, 0]),
            F.pixel_shuffle(x.view(1, 8, 2, 2), 2),
            torch.var_mean(x, 2),
        ),
        *(x[0, 0].scatter(1, i[None], x[0, 1]), F.adaptive_avg_pool3d(x, 2), F.adaptive_max_pool3d(x, 2), x.max()),
        *(F.dropout(x, 0.5), F.instance_norm(x), F.interpolate(x, 3, mode="bicubic", antialias=True)),
    ),
    "reference_form": lambda x, i: (
        requantized(x, 0.1, 3),
        by_token(x),
        quantized.dequantize_per_channel(
            quantized.quantize_per_channel(x, x[0, :, 0, 0].abs(), i, 1, *BYTES), x[0, :, 0, 0], i, 1, *BYTES
        ),
        quantized.choose_qparams.tensor(x, -128, 127, 1e-6, torch.int8),
    ),
}


def _layers():
    yield "conv", nn.Conv2d(2, 3, 3, 2, 1), (1, 2, 5, 5)
    yield "grouped", nn.Conv2d(4, 6, 2, dilation=2, groups=2), (1, 4, 4, 4)
    yield "depthwise", nn.Conv2d(3, 3, 3, padding=1, groups=3), (1, 3, 4, 4)
    yield "linear", nn.Linear(5, 3), (2, 5)


def _residual(m, x):
    y = m.layer(x)
    return F.silu(m.layer(x * 2) + y)


def _integer_layer(m, x):
    y = requantized(m.layer(requantized(x, 0.03, 1)), 0.05, 2)
    return m.layer(requantized(x, 0.04, 0)), requantized((m.layer(requantized(x, 0.02, 0)) + y).relu(), 0.1, 0)


def _integers(m, x):
    a, b = requantized(x, 0.03, 7), requantized(x.flip(1), 0.02, -9)
    results = (F.max_pool2d(a, 3, 2, 1), F.avg_pool2d(a, 3, 1, 1), a + b, a * b, F.gelu(a), a @ b.mT)
    return [*(requantized(each, 0.05, 0) for each in results), m.rows(by_token(x))]


def _floats(x):
    attended = F.scaled_dot_product_attention(x, x * 2, x.sin(), x[0, :1])
    causal = F.scaled_dot_product_attention(x, x, x, is_causal=True)
    return attended, causal, F.max_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1), F.layer_norm(x, (4,)), x[0] @ x[0].mT


def _stored(x):
    return requantized(x, 0.03, 1)


def _block(m, x):
    first, middle, last = m.layers
    return last(m.between(middle(m.between(first(m.between(x)).relu())).relu()))


def _decoder(m, tokens, positions, angles):
    x = m.table(tokens)
    heads = x.view(1, -1, 8, 4)
    heads = (heads * angles.cos() + torch.cat((-heads[..., 2:], heads[..., :2]), -1) * angles.sin()).transpose(1, 2)
    m.cache.index_copy_(2, positions, heads[:, :2])
    mask = torch.arange(40) <= positions[:, None]
    mixed = F.scaled_dot_product_attention(heads, m.cache, m.cache, mask, enable_gqa=True).transpose(1, 2).flatten(2)
    gate, passed = (m.inner(mixed) + x).chunk(2, -1)
    return m.head(x), F.silu(gate) * passed


def _decoders():
    table, head, inner = nn.Embedding(30, 32), nn.Linear(32, 30), nn.Linear(32, 32)
    head.weight = table.weight
    module = Function(_decoder, table=table, head=head, inner=inner, cache=torch.zeros(1, 2, 40, 4))
    runs = (torch.arange(3), torch.tensor([3]), torch.tensor([35]))
    cases = [(torch.randint(30, (1, len(run))), run, torch.randn(1, len(run), 1, 4)) for run in runs]
    length = torch.export.Dim("n", min=1, max=5)
    shapes = {"dynamic_shapes": (({1: length}, {0: length}, {1: length}),)}
    yield "float_decoder", module, cases, shapes
    yield "group_wise_decoder", module, cases, shapes | {"quantize": GroupWise(embedding_bits=8)}


def _control(m, x):
    m.total.add_(x.sum())
    _, y = torch.while_loop(lambda n, y: n < 3, lambda n, y: (n + 1, y * 2), (torch.tensor(0), x))
    return torch.cond(m.total > 0, torch.sin, torch.cos, (y,))


def _dynamic(m, x):
    y = m.layer(x).flatten(2)
    return torch.cat((y, y[..., 1:]), 2) * (x.shape[2] / 2), torch.arange(x.shape[3]), F.adaptive_avg_pool2d(x, 1)


def programs():
    """Each as its name, its module, its cases and the options of its export."""
    image = torch.randn(1, 2, 4, 4)
    for name, group in GROUPS.items():
        yield name, Function(group), [(image, torch.tensor([1, 0]))], {}
    for name in ("pooling", "norms", "products", "reference_form"):
        yield f"portable_{name}", Function(GROUPS[name]), [(image, torch.tensor([1, 0]))], {"target": "portable"}
    for name, layer, shape in _layers():
        yield f"float_{name}", Function(_residual, layer=layer), [(torch.randn(shape),)], {}
        yield f"int8_{name}", Function(_integer_layer, layer=QuantizedLayer(layer)), [(torch.randn(shape),)], {}
    yield "int8_others", Function(_integers, rows=QuantizedLayer(nn.Linear(4, 3))), [(image,)], {}
    yield "float_others", Function(_floats), [(image,)], {}
    layers = nn.Conv2d(4, 8, 1), nn.Conv2d(8, 8, 3, 2, groups=8), nn.Conv2d(8, 2, 1)
    for name, wrap, between in (("float", lambda x: x, lambda x: x), ("int8", QuantizedLayer, _stored)):
        module = Function(_block, layers=nn.ModuleList(map(wrap, layers)), between=Function(between))
        yield f"{name}_block", module, [(torch.randn(1, 4, 8, 16),)], {}
    yield from _decoders()
    yield from mcu_programs()
    yield from vision_programs()
    for family in (zoo_layers, zoo_axes, zoo_pointwise, zoo_sequences, zoo_tiles, zoo_decoders):
        yield from family.programs()
    yield "control", Function(_control, total=torch.zeros(())), [(torch.ones(3),), (-2 * torch.ones(3),)], {}
    sizes = (({2: torch.export.Dim("h", min=3, max=6), 3: torch.export.Dim("w", min=3, max=6)},),)
    cases = [(torch.randn(1, 2, 4, 5),), (torch.randn(1, 2, 6, 3),)]
    yield "dynamic", Function(_dynamic, layer=nn.Conv2d(2, 2, 2)), cases, {"dynamic_shapes": sizes}


def stock_program():
    """The operators that only ExecuTorch's compiler writes."""
    import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401  defines the packed embeddings
    from executorch.exir import EdgeCompileConfig, to_edge
    from torch._higher_order_ops.map import map as map_rows

    def compute(x, i):
        rows, n = x[0, 0], x.shape[2]
        levels, scales = rows.to(torch.uint8), x[0, 1, :2].flatten()[:4]
        return (
            *(rows.split(2, 1), rows.split((1, 3), 1), rows.narrow_copy(1, 1, 2), x.squeeze(0).unsqueeze(2)),
            map_rows(torch.sin, x[0]),
            torch.full((n // 2 + 1,), n % 3 - n),
            quantized.embedding_byte(levels, scales, None, 0, 255, i),
            quantized.embedding_4bit(levels, scales, None, -8, 7, i),
            quantized.embedding_2bit(levels, scales, None, -2, 1, i),
            x.half().to(memory_format=torch.channels_last) * 2,
        )

    inputs = (torch.rand(1, 2, 4, 4), torch.tensor([1, 0]))
    exported = torch.export.export(Function(compute), inputs)
    return to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch().buffer


def _add_spare_values(plan_fields):
    """Nothing uses them until the fuzzer's mutator makes one an argument."""

    def with_spares(assembly):
        for number in SPARES:
            assembly.variable(scalar_record(number))
        return plan_fields(assembly)

    return with_spares


def main(folder, only):
    Assembly.plan_fields = _add_spare_values(Assembly.plan_fields)
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    if not only or "stock" in only:
        (folder / "stock.pte").write_bytes(stock_program())
    for name, file in language_files():
        if not only or name in only:
            (folder / f"{name}.pte").write_bytes(file)
    for name, module, cases, options in programs():
        if only and name not in only:
            continue
        program = edgeling.export(module, cases[0], **options)
        bundle(program, cases).save(folder / f"{name}.bpte")
        if name in ("control", "dynamic", "float_conv"):
            program.save(folder / f"{name}.pte")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
