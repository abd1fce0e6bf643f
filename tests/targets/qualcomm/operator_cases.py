"""A use of every operator that the target lowers. Each takes an image of [2, 8, 6, 10], and may be a module."""

import torch
import torch.nn.functional as F
from harness import Function
from torch import nn

SHAPE = (2, 8, 6, 10)


def _drawn(norm):
    for tensor in (*norm.parameters(), *norm.buffers()):
        if tensor.is_floating_point():
            tensor.data.uniform_(0.5, 1.5)
    return norm


def _positive(x):
    return x.abs() + 2


def _on(layer, prepare):
    layer = layer if isinstance(layer, nn.Module) else Function(layer)
    return Function(lambda m, x: m.layer(prepare(x)), layer=layer)


def _with(function, *shape):
    return Function(lambda m, x: function(x, m.other), other=torch.rand(shape) + 0.5)


def _dead_channel():
    layer = nn.Conv2d(8, 4, 3)
    layer.weight.data[0] *= 1e-9
    return layer


def layers():
    return {
        "conv": nn.Conv2d(8, 5, (3, 2), stride=(1, 2), padding=(2, 1)),
        "conv_relu": nn.Sequential(nn.Conv2d(8, 5, 3, bias=False), nn.ReLU()),
        "conv_dilated": nn.Conv2d(8, 4, 3, padding=2, dilation=2),
        "conv_grouped": nn.Conv2d(8, 6, 3, groups=2),
        "conv_depthwise": nn.Conv2d(8, 8, 5, padding=2, groups=8),
        "conv_multiplier": nn.Conv2d(8, 16, 7, stride=2, padding=3, groups=8),
        "conv_dead_channel": _dead_channel(),
        "conv_same": _on(nn.Conv2d(8, 4, 3, 2), lambda x: F.pad(x, (0, 1, 0, 1))),
        "conv1d": _on(nn.Conv1d(8, 3, 5, stride=2, padding=1), lambda x: x.flatten(2)),
        "conv3d": _on(nn.Conv3d(2, 3, 3, padding=1), lambda x: x[None]),
        "conv_transposed": nn.ConvTranspose2d(8, 3, 3, stride=2, padding=1, output_padding=1),
        "conv_transposed1d": _on(nn.ConvTranspose1d(8, 3, 4, stride=2, padding=1), lambda x: x.flatten(2)),
        "linear": nn.Linear(10, 7),
        "linear_of_rows": _on(nn.Linear(60, 7, bias=False), lambda x: x.flatten(2)),
        "linear_of_vector": _on(nn.Linear(960, 3), torch.flatten),
        "linear_of_inputs": lambda x: F.linear(x, x[0, 0], x[1, 1, :, 0]),
        "mm": lambda x: x[0, 0] @ x[1, 1].T,
        "bmm": lambda x: x[0] @ x[1].mT,
        "attention": lambda x: F.scaled_dot_product_attention(x, x.flip(1), x),
        "attention_causal": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.1),
        "attention_biased": _with(lambda x, mask: F.scaled_dot_product_attention(x, x, x, mask, scale=0.1), 6, 6),
    }


def pointwise():
    return {
        "add": lambda x: x + x.flip(0),
        "add_lower_rank": lambda x: x + x[0, :, :1],
        "add_constant": _with(torch.add, 10),
        "add_number": lambda x: torch.ops.aten.add.Scalar(x, -1.5),
        "sub": lambda x: torch.sub(x, x[:1], alpha=2),
        "sub_number": lambda x: torch.ops.aten.sub.Scalar(x, 1.5),
        "rsub": lambda x: 1 - x,
        "mul": lambda x: x * x[:, :, :1, :1],
        "mul_number": lambda x: torch.ops.aten.mul.Scalar(x, -0.3),
        "div": lambda x: x / (x.abs() + 2),
        "div_number": lambda x: torch.ops.aten.div.Scalar(x, 7),
        "maximum": lambda x: torch.maximum(x, x[:1]),
        "minimum": lambda x: torch.minimum(x, x[:1]),
        "square": lambda x: x**2,
        "cube": lambda x: x**3,
        **{name: getattr(torch, name) for name in ("abs", "neg", "sin", "cos", "sigmoid", "tanh", "relu")},
        **{name: _on(getattr(torch, name), _positive) for name in ("log", "sqrt", "rsqrt", "reciprocal")},
        "exp": lambda x: (x / 4).exp(),
        **{name: getattr(F, name) for name in ("relu6", "gelu", "silu", "hardswish", "hardsigmoid", "elu")},
        "gelu_tanh": nn.GELU("tanh"),
        "leaky_relu": nn.LeakyReLU(0.2),
        "prelu": _drawn(nn.PReLU(8)),
        "clamp": lambda x: x.clamp(0.5, 2),
        "clamp_first": lambda x: x[:, :3, :3, :3].clamp(0.5, 3),
        "clamp_above": lambda x: x.clamp(max=1),
    }


def norms_and_pools():
    return {
        "layer_norm": _drawn(nn.LayerNorm(10)),
        "layer_norm_of_planes": nn.LayerNorm((6, 10), elementwise_affine=False),
        "rms_norm": _drawn(nn.RMSNorm(10)),
        "group_norm": _drawn(nn.GroupNorm(2, 8)),
        "batch_norm": _drawn(nn.BatchNorm2d(8)),
        "softmax": lambda x: x.softmax(-1),
        "softmax_of_channels": lambda x: x.softmax(1),
        "log_softmax": lambda x: x.log_softmax(-1),
        "max_pool": nn.MaxPool2d(3, 2, 1),
        "max_pool_ceil": nn.MaxPool2d(3, 2, ceil_mode=True),
        "avg_pool": nn.AvgPool2d(3, 2, 1),
        "avg_pool_inside": nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        "avg_pool_dense": nn.AvgPool2d(2, 1),
        "avg_pool_divisor": nn.AvgPool2d((3, 2), 2, (1, 0), ceil_mode=True, divisor_override=5),
        "max_pool_padded": nn.MaxPool2d(2, 2, 1),
        "global_pool": nn.AdaptiveAvgPool2d(1),
        "adaptive_pool": nn.AdaptiveAvgPool2d((3, 2)),
        "adaptive_pool_core": lambda x: torch.ops.aten._adaptive_avg_pool2d(x, (2, 5)),
        "mean": lambda x: x.mean(1),
        "mean_of_planes": lambda x: x.mean((2, 3)),
        "mean_of_all": lambda x: x.abs().mean(),
        "sum": lambda x: x.sum((0, -1), keepdim=True),
        "amax": lambda x: x.amax(-1),
        "amin": lambda x: x[0, :2, :3, :1].amin((1, 2)),
        "nearest": nn.Upsample(scale_factor=2),
        "nearest_uneven": nn.Upsample((7, 4)),
        "bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
        "bilinear_corners": nn.Upsample((9, 13), mode="bilinear", align_corners=True),
    }


def movement():
    return {
        "view": lambda x: x.view(4, -1),
        "permute": lambda x: x.permute(3, 0, 2, 1),
        "windows": lambda x: x.view(2, 2, 4, 2, 3, 10).permute(0, 1, 3, 2, 4, 5).reshape(8, 12, 10),
        "slice": lambda x: x[:, 1:-1, :, -7::3],
        "select": lambda x: x[:, -2],
        "split": lambda x: x.split(3, 1)[2],
        "split_sizes": lambda x: x.split([1, 5], 2)[1],
        "unbind": lambda x: x.unbind(1)[3],
        "cat": lambda x: torch.cat([x, x.sigmoid(), x[:, :2]], 1),
        "stack": lambda x: torch.stack([x[0], x[1]], -1),
        "expand": lambda x: x[:, :1].expand(-1, 3, -1, -1),
        "repeat": lambda x: x[0].repeat(2, 1, 1, 2),
        "flip": lambda x: x.flip(1, 3),
        "roll": lambda x: x.roll(2, 2),
        "index_select": Function(lambda m, x: x.index_select(1, m.order), order=torch.tensor([5, 0, 5])),
        "pixel_shuffle": nn.PixelShuffle(2),
        "pixel_unshuffle": nn.PixelUnshuffle(2),
        "pad": lambda x: F.pad(x, (1, 2, -1, 1)),
        "pad_after": lambda x: F.pad(x, (0, 1, 0, 1)),
        "pad_volume": lambda x: F.pad(x.view(2, 2, 4, 6, 10), (1, 0, 0, 1)),
        "pad_value": lambda x: F.pad(x, (1, 0, 2, 1), value=-9.0),
        "reflect": nn.ReflectionPad2d((1, 2, 3, 0)),
        "replicate": nn.ReplicationPad2d((1, 2, 3, 0)),
        "reflect1d": _on(nn.ReflectionPad1d(2), lambda x: x[0]),
        "replicate1d": _on(nn.ReplicationPad1d(2), lambda x: x[0]),
    }


FAMILIES = {family.__name__: family for family in (layers, pointwise, norms_and_pools, movement)}


class Together(nn.Module):
    """All cases in one graph. Each lies between two sums, which a recipe quantizes, as it would lie between layers."""

    def __init__(self, cases):
        super().__init__()
        self.cases = nn.ModuleList(case if isinstance(case, nn.Module) else Function(case) for case in cases.values())

    def forward(self, x):
        results = [case(x + x) for case in self.cases]
        return [result + result for result in results]
