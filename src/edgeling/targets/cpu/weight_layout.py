"""The packed layouts of weights, which docs/format.md specifies. They are the same for every CPU."""

import torch
import torch.nn.functional as F

PANEL = 16


def _runs(kernel: tuple[int, ...], groups: int, dilation: tuple[int, ...]) -> int:
    """How many stretches of a window are contiguous in the input."""
    return kernel[0] if groups == 1 and dilation[1] == 1 else kernel[0] * kernel[1]


def pack_dense(weights: torch.Tensor, groups: int, dilation: tuple[int, ...]) -> torch.Tensor:
    """From [columns][channels][y][x] to [groups][panels][words][16], with four int8 to a word."""
    columns, word = len(weights) // groups, 4 // weights.element_size()
    runs = weights.permute(0, 2, 3, 1).reshape(groups, columns, _runs(weights.shape[2:], groups, dilation), -1)
    padding = (0, -runs.shape[-1] % word, 0, 0, 0, -columns % PANEL)
    runs = F.pad(runs, padding) if any(padding) else runs
    return runs.reshape(groups, runs.shape[1] // PANEL, PANEL, -1, word).transpose(2, 3).flatten(3).contiguous()


def unpack_dense(
    packed: torch.Tensor, columns: int, channels: int, kernel: tuple[int, ...], dilation: tuple[int, ...]
) -> torch.Tensor:
    groups, count = len(packed), _runs(kernel, len(packed), dilation)
    runs = packed.unflatten(3, (PANEL, -1)).transpose(2, 3).flatten(1, 2).flatten(2).unflatten(2, (count, -1))
    runs = runs[:, : columns // groups, :, : kernel[0] * kernel[1] * channels // groups // count]
    return runs.reshape(columns, *kernel, -1).permute(0, 3, 1, 2)


def pack_depthwise(weights: torch.Tensor) -> torch.Tensor:
    """From [columns][1][y][x] to [panels][taps][16]."""
    taps = F.pad(weights.flatten(1), (0, 0, 0, -len(weights) % PANEL))
    return taps.unflatten(0, (-1, PANEL)).transpose(1, 2).contiguous()


def unpack_depthwise(packed: torch.Tensor, columns: int, kernel: tuple[int, ...]) -> torch.Tensor:
    return packed.transpose(1, 2).flatten(0, 1)[:columns].reshape(columns, 1, *kernel)
