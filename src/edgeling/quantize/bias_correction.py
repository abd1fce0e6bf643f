"""Rounding a layer's weights shifts the mean of each output channel. A corrected bias takes that shift back."""

import torch
from torch import nn
from torch.fx import GraphModule, Node

from .folding import constant
from .observers import WeightObserver


class MeanProbe(nn.Module):
    """Notes the mean of each input channel of one layer."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self._sum, self._count, self._shape = torch.zeros(()), 0, torch.Size()
        self._corrected: torch.Tensor | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.numel():
            values = x.detach().reshape(-1, x.shape[self.axis], x.shape[self.axis + 1 :].numel())
            self._sum, self._count = self._sum + values.mean((0, 2)), self._count + 1
            self._shape, self._corrected = x.shape[self.axis :], None
        return x

    @torch.no_grad()
    def corrected_bias(self, module: GraphModule, layer: Node, weight: Node, bias: Node | None) -> torch.Tensor | None:
        """`weight` is the observer's node. The layer itself runs on the mean input, so that its padding counts."""
        if self._corrected is None and self._count and self._sum.isfinite().all():
            observer, exact = module.get_submodule(str(weight.target)), constant(module, weight.args[0])
            assert isinstance(observer, WeightObserver)
            mean = (self._sum / self._count).view(1, -1, *(1,) * (len(self._shape) - 1)).expand(1, *self._shape)
            shift = layer.target(mean, observer.rounded(exact) - exact, None, *layer.args[3:], **layer.kwargs)  # type: ignore[operator]
            shift = shift.reshape(shift.shape[1], -1).mean(1)
            self._corrected = (0 if bias is None else constant(module, bias)) - shift
        return self._corrected
