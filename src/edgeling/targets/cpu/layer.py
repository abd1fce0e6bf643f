"""A convolution or linear layer while the rules fuse things into it. Packing gives it a kernel."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, field

import torch

from ...ir import Node, Rewriter, TensorType, Value
from ...ops import parse
from ...passes.windows import Window

LAYER = parse("edgeling::layer(Tensor input, Tensor? residual, Scalar layer) -> Tensor")
"""activation(input * weights + bias + residual), on NHWC images or on rows. `layer` is a Layer."""


class Activation(enum.IntEnum):
    """Numbered as native/ukernels/microkernels.h has them."""

    CLAMP = 0
    LEAKY_RELU = 1
    HARDSWISH = 2
    HARDSIGMOID = 3
    SILU = 4
    SIGMOID = 5
    TANH = 6
    GELU = 7
    GELU_TANH = 8


@dataclass(frozen=True)
class Levels:
    """How a result is quantized to bytes."""

    scale: float
    zero_point: int
    low: int
    high: int

    @staticmethod
    def of(quantize: Node) -> Levels:
        return Levels(quantize["scale"], quantize["zero_point"], quantize["low"], quantize["high"])

    def bounds(self, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
        """The stored values between which a result lies that is also clamped to these real ones."""
        first, last = (min(max(end / self.scale + self.zero_point, self.low), self.high) for end in (low, high))
        return float(first), float(last)


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """Its repr is its identity: a tensor's leaves elements out, and nodes with arguments of equal reprs are merged."""

    weights: torch.Tensor
    """[columns][channels of a group][y][x], in float32 or int8."""
    scales: torch.Tensor
    """Of each column, in float64."""
    bias: torch.Tensor
    """In float64."""
    window: Window = field(default_factory=Window)
    groups: int = 1
    activation: Activation = Activation.CLAMP
    slope: float = 0.0
    low: float = -math.inf
    high: float = math.inf
    result: Levels | None = None

    @property
    def is_linear(self) -> bool:
        return self.window == Window() and self.groups == 1

    @property
    def is_depthwise(self) -> bool:
        """With many columns for each channel, a group fills a panel and the GEMM is faster."""
        return self.groups > 1 and self.weights.shape[1] == 1 and len(self.weights) < 16 * self.groups

    @property
    def is_activated(self) -> bool:
        return (self.activation, self.low, self.high) != (Activation.CLAMP, -math.inf, math.inf)


def add_layer(
    rewriter: Rewriter, result: TensorType, source: Value, layer: Layer, residual: Value | None = None
) -> Value:
    return rewriter.call(LAYER, result, source, residual, layer)
