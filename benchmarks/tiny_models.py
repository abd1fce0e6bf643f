"""The four MLPerf Tiny architectures, a transformer block and a streaming GRU, with seeded random weights.

Each function is a factory for `edgeling export benchmarks/tiny_models.py:NAME`.
"""

import torch
from torch import Tensor, nn

Made = tuple[nn.Module, tuple[Tensor, ...]]


def _block(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_block(inputs, inputs, 3, stride, inputs), _block(inputs, outputs, 1))


def _head(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes), nn.Softmax(-1)]


def _made(model: nn.Module, *shape: int) -> Made:
    """Batch norms get the statistics of real activations, so that the signal lasts through a deep network."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        for module in model.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.5, 1.5)
                module.bias.uniform_(0, 1)
        if any(isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) for module in model.modules()):
            model.train()(torch.randn(16, *shape[1:]))
        return model.eval(), (torch.randn(shape),)


def ds_cnn() -> Made:
    """Keyword spotting, on 49 frames of 10 cepstral coefficients."""
    first = nn.Sequential(nn.ZeroPad2d((1, 1, 4, 5)), nn.Conv2d(1, 64, (10, 4), 2), nn.BatchNorm2d(64), nn.ReLU())
    return _made(nn.Sequential(first, *(_separable(64, 64) for _ in range(4)), *_head(64, 12)), 1, 1, 49, 10)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_block(inputs, outputs, 3, stride), *_block(outputs, outputs, 3)[:2])
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu()


def resnet8() -> Made:
    """Image classification, on CIFAR-10."""
    stages = (_Residual(16, 16, 1), _Residual(16, 32, 2), _Residual(32, 64, 2))
    return _made(nn.Sequential(_block(3, 16, 3), *stages, *_head(64, 10)), 1, 3, 32, 32)


def mobilenet() -> Made:
    """Visual wake words: MobileNetV1 at a quarter of its width."""
    widths = (8, 16, 32, 32, 64, 64, *[128] * 6, 256, 256)
    stages = (_separable(widths[n], widths[n + 1], 2 if n in (1, 3, 5, 11) else 1) for n in range(13))
    return _made(nn.Sequential(_block(3, 8, 3, 2), *stages, *_head(256, 2)), 1, 3, 96, 96)


def autoencoder() -> Made:
    """Anomaly detection, on five frames of 128 mel bands."""
    widths = (640, *[128] * 4, 8, *[128] * 4)
    layers = (nn.Sequential(nn.Linear(*widths[n : n + 2]), nn.BatchNorm1d(widths[n + 1]), nn.ReLU()) for n in range(9))
    return _made(nn.Sequential(*layers, nn.Linear(128, 640)), 1, 640)


def transformer() -> Made:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return _made(nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True), 1, 16, 32)


class _StreamingGru(nn.Module):
    """Takes one frame at a call, and keeps its state."""

    def __init__(self) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(16, 48, batch_first=True), nn.Linear(48, 8)
        self.register_buffer("state", torch.zeros(1, 1, 48))

    def forward(self, frame: Tensor) -> Tensor:
        output, state = self.gru(frame, self.state)
        self.state.copy_(state)
        return self.head(output[:, -1])


def streaming_gru() -> Made:
    return _made(_StreamingGru(), 1, 1, 16)


FACTORIES = (ds_cnn, resnet8, mobilenet, autoencoder, transformer, streaming_gru)
