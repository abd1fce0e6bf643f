"""A module as an ExportedProgram, by `torch.export`."""

import contextlib
import copy
import inspect
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch.utils._sympy.value_ranges import ValueRanges

from ..errors import EdgelingError, ExportError
from .recurrent import KeepRecurrentLayersWhole

_CURES = {
    "data-dependent": (
        "Python code decides something from a tensor's contents. Write a choice with torch.where or torch.cond, a "
        "loop with torch.while_loop, and state what holds for a size with torch._check."
    ),
    "specialized it to be a constant (1)": "Give a dynamic dimension a size of 2 or more in the example inputs.",
    "Constraints violated": "The model does not work over the whole range in dynamic_shapes. Change it as suggested.",
}
_DEFAULT_CURE = "Check that the model runs on the example inputs, then see torch.export's documentation."


@dataclass(frozen=True)
class Example:
    """A call of one method, and which of its dimensions may vary, as `torch.export` takes them."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None


def as_example(inputs: Any) -> Example:
    if isinstance(inputs, Example):
        return inputs
    if isinstance(inputs, Mapping):
        return Example((), dict(inputs))
    if isinstance(inputs, tuple | list):
        return Example(tuple(inputs))
    if isinstance(inputs, torch.Tensor | np.ndarray):
        return Example((inputs,))
    raise ExportError(f"a module needs example inputs, as in export(model, (x,)), but got {inputs!r}.")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn a failure of PyTorch's tracing into a refusal."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=r"The tensor attributes? .*_flat_weights")
            warnings.filterwarnings("ignore", message=r".*isinstance\(treespec, LeafSpec\)")
            yield
    except EdgelingError:
        raise
    except Exception as error:
        cause = str(error).partition("The error above occurred when calling")[0].strip()
        cure = next((cure for sign, cure in _CURES.items() if sign in cause), _DEFAULT_CURE)
        raise ExportError(
            f"torch.export cannot capture the model. {cure}\n\n{type(error).__name__}: {cause}"
        ) from error


def _own_copy(leaf: Any) -> Any:
    """Tracing would rely on an example's strides, and take a tensor that is given twice for one input."""
    if isinstance(leaf, np.ndarray):
        return torch.from_numpy(leaf.copy())
    if not isinstance(leaf, torch.Tensor) or leaf.layout != torch.strided:
        return leaf
    return leaf.detach().clone(memory_format=torch.contiguous_format)


def _with_forward(module: torch.nn.Module, method: str) -> torch.nn.Module:
    """A twin that shares the module's tensors and calls the method."""
    if method == "forward":
        return module
    if not callable(getattr(module, method, None)):
        raise ExportError(f"{type(module).__name__} has no method '{method}'. Name methods as the module does.")
    twin = copy.copy(module)
    twin.__dict__["forward"] = getattr(module, method)
    for hooks in ("_forward_hooks", "_forward_pre_hooks"):  # they belong to `forward`
        twin.__dict__[hooks] = {}
    return twin


def _admit_size_one(exported: ExportedProgram, dynamic_shapes: Any) -> None:
    """PyTorch records 2 as the least size of a Dim.AUTO, though it accepts 1."""
    if any(getattr(dim, "min", None) == 2 for dim in pytree.tree_leaves(dynamic_shapes)):
        return
    for symbol, limits in exported.range_constraints.items():
        if limits.lower == 2 and str(symbol).startswith("s"):
            exported.range_constraints[symbol] = ValueRanges(1, limits.upper)


def capture(module: torch.nn.Module, example: Example, method: str = "forward") -> ExportedProgram:
    module = _with_forward(module, method)
    # A loaded model takes keyword inputs by position too, so they must be in the order of the signature.
    declared = [name for name in inspect.signature(module.forward).parameters if name in example.kwargs]
    ordered = dict.fromkeys(declared) | dict(example.kwargs)
    args, kwargs = pytree.tree_map(_own_copy, (tuple(example.args), ordered))
    with explained(), KeepRecurrentLayersWhole(), torch.no_grad():
        exported = torch.export.export(module, args, kwargs, dynamic_shapes=example.dynamic_shapes)
    _admit_size_one(exported, example.dynamic_shapes)
    return exported
