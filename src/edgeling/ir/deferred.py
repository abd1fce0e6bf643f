"""Tensors that are computed whenever they are read, so that export holds a large model's weights only once.

Joining or packing a layer's weights makes a copy, which nothing needs until the file is written. So a pass says

    packed = constant(defer(pack_dense, weights, groups, dilation))

and the copy exists only while some function reads it. All others may treat it as any tensor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_LEAST_BYTES = 2**20  # A smaller result is not worth computing twice.

_PROPERTIES: Any = Tensor  # Reading a property arrives as a call of its `__get__`.
_DESCRIPTIONS = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "ndim", "nbytes", "layout")),
    *(Tensor.size, Tensor.stride, Tensor.dim, Tensor.numel, Tensor.element_size, Tensor.is_floating_point),
    Tensor.__len__,
}
_PLACE = {_PROPERTIES.device.__get__: torch.device("cpu"), _PROPERTIES.is_meta.__get__: False}
_VIEWS = {Tensor.detach, Tensor.t, _PROPERTIES.T.__get__}
_CONVERSIONS = {Tensor.float, Tensor.contiguous, Tensor.resolve_conj, Tensor.resolve_neg}


class Deferred(Tensor):
    """It can be described, transposed and given further dimensions for free. Any other use computes it anew."""

    outline: Tensor
    """On the meta device."""
    compute: Callable[[], Tensor]
    viewed: Deferred | None

    @staticmethod
    def of(outline: Tensor, compute: Callable[[], Tensor], viewed: Deferred | None = None) -> Deferred:
        tensor = outline.as_subclass(Deferred)
        tensor.outline, tensor.compute, tensor.viewed = outline, compute, viewed
        return tensor

    def data_ptr(self) -> int:
        """Passes find tied weights by this. No tensor's data can lie where a live object does."""
        return id(self) if self.viewed is None else self.viewed.data_ptr()

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if args and isinstance(tensor := args[0], Deferred):
            rest = args[1:]
            if function in _PLACE:
                return _PLACE[function]
            if function in _DESCRIPTIONS:
                return function(tensor.outline, *rest, **kwargs)
            if function in _CONVERSIONS and function(tensor.outline, *rest, **kwargs) is tensor.outline:
                return tensor
            if function in _VIEWS or (function is Tensor.__getitem__ and _only_adds_dimensions(*rest)):
                return cls.of(function(tensor.outline, *rest), lambda: function(tensor.compute(), *rest), tensor)
        return function(*computed(args), **{name: computed(item) for name, item in kwargs.items()})


def _only_adds_dimensions(index: Any) -> bool:
    whole = slice(None)
    return type(index) is tuple and all(item is None or (type(item) is slice and item == whole) for item in index)


def _with_each_tensor(function: Callable[[Tensor], Tensor], item: Any) -> Any:
    if type(item) in (tuple, list):
        return type(item)(_with_each_tensor(function, each) for each in item)
    return function(item) if isinstance(item, Tensor) else item


def computed(item: Any) -> Any:
    """With an ordinary tensor in the place of each deferred one, in lists and tuples too."""
    return _with_each_tensor(lambda tensor: tensor.compute() if isinstance(tensor, Deferred) else tensor, item)


def outline_of(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def defer(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """`function(*arguments)`, deferred if its tensors are large. It must also work on the meta device."""
    sizes: list[int] = []

    def measured_outline(tensor: Tensor) -> Tensor:
        sizes.append(tensor.nbytes)
        return outline_of(tensor)

    outlines = _with_each_tensor(measured_outline, arguments)
    if sum(sizes) < _LEAST_BYTES:
        return function(*computed(arguments))
    return Deferred.of(function(*outlines), lambda: function(*computed(arguments)))
