"""Functions that PyTorch traces badly, and what is traced in their place.

Most of them read a size as a plain integer in C++, which fixes a dynamic size at the example's.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, has_free_symbols, statically_known_true
from torch.overrides import TorchFunctionMode

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SUBSTITUTES: dict[Any, Callable[..., Any]] = {}
"""Each takes the original's arguments, and may return NotImplemented to leave the call as it is."""


def _replaces(*originals: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        _SUBSTITUTES.update(dict.fromkeys(originals, function))
        return function

    return register


def _is_dynamic(arguments: Any) -> bool:
    kinds = (Tensor, torch.SymInt)
    return has_free_symbols([leaf for leaf in torch.utils._pytree.tree_leaves(arguments) if isinstance(leaf, kinds)])


class Substitutes(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_dynamo_compiling() and func in _SUBSTITUTES:
            applies = func in _EVEN_IF_STATIC or _is_dynamic((args, kwargs))
            result = _SUBSTITUTES[func](*args, **kwargs) if applies and "out" not in kwargs else NotImplemented
            if result is not NotImplemented:
                return result
        return func(*args, **kwargs)


_EVEN_IF_STATIC = (torch.masked_select, Tensor.masked_select)


@_replaces(*_EVEN_IF_STATIC)
def _masked_select(input: Tensor, mask: Tensor) -> Any:
    """PyTorch bounds the result by the size of the input, though a larger mask can select more."""
    pairs = zip(reversed(input.shape), reversed(mask.shape), strict=False)
    if mask.dim() <= input.dim() and not any(statically_known_true((a == 1) & (b != 1)) for a, b in pairs):
        return NotImplemented
    return torch.masked_select(*torch.broadcast_tensors(input, mask))


@_replaces(Tensor.contiguous)
def _contiguous(input: Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> Any:
    """The method insists on knowing whether a copy is needed, which after a crop depends on the size."""
    if memory_format != torch.contiguous_format or is_contiguous_or_false(input):
        return NotImplemented
    return input.clone(memory_format=memory_format)


@_replaces(F.batch_norm)
def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """PyTorch asks whether the input is empty, which is not known of a size from tensor data."""
    if training or running_mean is None or not free_unbacked_symbols(input):
        return NotImplemented
    normalize = torch.ops.aten._native_batch_norm_legit_no_training
    return normalize(input, weight, bias, running_mean, running_var, momentum, eps)[0]


def _single(option: Any) -> Any:
    return option[0] if isinstance(option, tuple | list) else option


@_replaces(F.max_pool1d, torch.max_pool1d)
def _max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    if return_indices:
        return NotImplemented
    window = (1, _single(kernel_size))
    strides = (1, _single(stride)) if stride else window
    rows = F.max_pool2d(input.unsqueeze(-2), window, strides, (0, _single(padding)), (1, _single(dilation)), ceil_mode)
    return rows.squeeze(-2)


@_replaces(torch.tensor_split, Tensor.tensor_split)
def _tensor_split(input: Tensor, sections: Any = None, dim: int = 0, **others: Any) -> Any:
    """The first parts are longer by one, as many as the remainder."""
    if not isinstance(sections, int) or sections < 1 or others:
        return NotImplemented
    length = input.shape[dim]
    sizes = [(length + sections - 1 - index) // sections for index in range(sections)]
    return input.split_with_sizes(sizes, dim)


@_replaces(torch.cdist)
def _cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Any:
    """By default, the number of points decides between two methods. The exact one serves any number."""
    if not compute_mode.endswith("if_necessary"):
        return NotImplemented
    return torch.cdist(x1, x2, p, "donot_use_mm_for_euclid_dist")


@_replaces(torch.linspace)
def _linspace(start: Any, end: Any, steps: Any, *, dtype: torch.dtype | None = None, **_placement: Any) -> Any:
    if not isinstance(steps, torch.SymInt) or isinstance(start, complex) or isinstance(end, complex):
        return NotImplemented
    index = torch.arange(steps, dtype=torch.float64)
    fraction = index / (index.new_full((), steps) - 1).clamp(min=1)
    return (fraction * (end - start) + start).to(dtype or torch.get_default_dtype())


def _cosine_window(length: Any, periodic: bool, weights: tuple[float, ...], dtype: torch.dtype | None) -> Tensor:
    """The sum of weights[k] * cos(k * angle), as the angle goes once round. A window of length 1 is 1."""
    index = torch.arange(length, dtype=torch.float64)
    count = index.new_full((), length)
    angle = index * (2 * math.pi) / (count if periodic else count - 1)
    window = torch.stack([weight * (angle * k).cos() for k, weight in enumerate(weights)]).sum(0)
    return torch.where(count == 1, 1, window).to(dtype or torch.get_default_dtype())


@_replaces(torch.hann_window)
def _hann_window(window_length: Any, periodic: bool = True, *, dtype: Any = None, **_placement: Any) -> Any:
    return _cosine_window(window_length, periodic, (0.5, -0.5), dtype)


@_replaces(torch.hamming_window)
def _hamming_window(
    window_length: Any, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: Any = None, **_: Any
) -> Any:
    return _cosine_window(window_length, periodic, (alpha, -beta), dtype)


@_replaces(torch.blackman_window)
def _blackman_window(window_length: Any, periodic: bool = True, *, dtype: Any = None, **_placement: Any) -> Any:
    return _cosine_window(window_length, periodic, (0.42, -0.5, 0.08), dtype)


@_replaces(F.one_hot)
def _one_hot(input: Tensor, num_classes: Any = -1) -> Any:
    if not isinstance(num_classes, torch.SymInt):
        return NotImplemented
    torch._assert_async(((input >= 0) & (input < num_classes)).all(), "one_hot got a class that is out of range")
    return (input.unsqueeze(-1) == torch.arange(num_classes)).long()


@_replaces(torch.kron, Tensor.kron)
def _kron(input: Tensor, other: Tensor) -> Any:
    rank = max(input.dim(), other.dim())
    left, right = ([1] * (rank - tensor.dim()) + list(tensor.shape) for tensor in (input, other))
    spread_left = input.reshape([size for outer in left for size in (outer, 1)])
    spread_right = other.reshape([size for inner in right for size in (1, inner)])
    return (spread_left * spread_right).reshape([outer * inner for outer, inner in zip(left, right, strict=True)])


@_replaces(F.affine_grid)
def _affine_grid(theta: Tensor, size: Any, align_corners: bool | None = None) -> Any:
    """Each point's coordinates, from -1 to 1 and the last dimension first, through the affine map."""
    _, _, *extent = size
    axes = []
    for length in extent:
        index = torch.arange(length, dtype=theta.dtype)
        count = index.new_full((), length)
        axes.append((2 * index + 1 - count) / ((count - 1).clamp(min=1) if align_corners else count))
    coordinates = torch.meshgrid(*axes, indexing="ij")[::-1]
    points = torch.stack([*coordinates, torch.ones_like(coordinates[0])], -1)
    return (points.flatten(0, -2) @ theta.transpose(1, 2)).unflatten(1, extent)
