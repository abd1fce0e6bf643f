"""The two kinds of case: one call of an operator, and a module whose export calls it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

import edgeling
from edgeling.decibels import sqnr
from edgeling.emit import emit_program
from edgeling.ir import Graph, Method, TensorType, Value
from edgeling.ir.builder import Builder, constant, dtype_of
from edgeling.ir.operators import torch_overload
from edgeling.ops import OPERATORS

_TOLERANCE = 1e-3  # Of a float, relative to the largest. It is for finding wrong answers, and the tests are stricter.
_HALF_TOLERANCE = 1e-2
_QUANTIZED_DECIBELS = 15


class Case(Protocol):
    name: str
    operator: str
    """Its key in `OPERATORS`."""

    @property
    def inputs(self) -> list[Tensor]: ...

    def eager(self) -> Any: ...

    def compile(self) -> bytes: ...

    def check(self, outputs: Sequence[Tensor]) -> None:
        """Raises an AssertionError unless the program's outputs are right."""


def assert_same(actual: Tensor, expected: Tensor) -> None:
    if not (expected.is_floating_point() or expected.is_complex()):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        return
    tolerance = _HALF_TOLERANCE if expected.element_size() == 2 else _TOLERANCE
    largest = expected.abs().nan_to_num(0, 0, 0).max().item() if expected.numel() else 0
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance * largest, equal_nan=True)


def assert_same_distribution(actual: Tensor, expected: Tensor) -> None:
    """For random numbers."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    torch.testing.assert_close(torch.std_mean(actual.double()), torch.std_mean(expected.double()), rtol=0, atol=0.02)


def _name(operator: str, note: str) -> str:
    return operator.removeprefix("aten.").removesuffix(".default") + (f", {note}" if note else "")


def _type(tensor: Tensor) -> TensorType:
    return TensorType(dtype_of(tensor.dtype), tuple(tensor.shape))


def _is_input(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and not isinstance(leaf, torch.nn.Parameter)


class Call:
    """One call of an operator, with PyTorch's arguments. No pass sees it, so that exactly its kernel runs.

    A name without a namespace is ATen's, and one without an overload the default. A tensor is an input of the program,
    and a `Parameter` a constant. `like` stands in for an operator that PyTorch lacks, and takes the same arguments.
    """

    def __init__(
        self,
        operator: str,
        *args: Any,
        note: str = "",
        like: Callable[..., Any] | None = None,
        compare: Callable[[Tensor, Tensor], None] = assert_same,
        **kwargs: Any,
    ) -> None:
        candidates = (operator, f"{operator}.default", f"aten.{operator}", f"aten.{operator}.default")
        self.operator = next(name for name in candidates if name in OPERATORS)
        self.name = _name(self.operator, note)
        self._args, self._kwargs, self._like, self._compare = args, kwargs, like, compare

    @property
    def inputs(self) -> list[Tensor]:
        return list(filter(_is_input, pytree.tree_leaves((self._args, self._kwargs))))

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return self._like or torch_overload(self.operator)

    def eager(self) -> Any:
        return self._function(*self._args, **self._kwargs)

    def compile(self) -> bytes:
        inputs: list[Value] = []

        def argument(leaf: Any) -> Any:
            if _is_input(leaf):
                inputs.append(Value(_type(leaf), f"input_{len(inputs)}"))
                return inputs[-1]
            if isinstance(leaf, torch.dtype):
                return dtype_of(leaf)
            return constant(leaf) if isinstance(leaf, Tensor) else leaf

        # Under another name the emitter does not turn a copy into a view.
        operator = dataclasses.replace(OPERATORS[self.operator], name=f"measured.{self.operator}", overwrites=())
        args, kwargs = pytree.tree_map(argument, (self._args, self._kwargs))
        arguments = dict(zip((each.name for each in operator.arguments), args, strict=False)) | kwargs
        node = Builder().add(operator, list(map(_type, pytree.tree_leaves(self.eager()))), arguments)
        interface = {
            "parameters": {value.name: None for value in inputs},
            "result": {"kind": "tuple", "children": [None] * len(node.outputs)},
        }
        method = Method("forward", Graph(inputs, [node], node.outputs), interface)
        return bytes(emit_program([method], "cpu", {}, stock=False)[0])

    def check(self, outputs: Sequence[Tensor]) -> None:
        for actual, expected in zip(outputs, pytree.tree_leaves(self.eager()), strict=True):
            self._compare(torch.as_tensor(actual), expected)


class Exported:
    """A module that target `cpu` turns into one of its own operators, beside the module itself in float.

    An operator that runs on integers only between layers needs a module with those. `alone` is then what PyTorch runs.
    """

    def __init__(
        self,
        operator: str,
        make: Callable[[], torch.nn.Module],
        *inputs: Tensor,
        note: str = "",
        recipe: str = "",
        alone: Callable[..., Any] | None = None,
    ) -> None:
        self.operator = f"edgeling.{operator}.default"
        self.name = _name(self.operator, note)
        self.inputs = list(inputs)
        self._make, self._recipe, self._alone = make, recipe, alone

    @functools.cached_property
    def _module(self) -> torch.nn.Module:
        torch.manual_seed(0)  # A file that is reused holds the same weights.
        return self._make().eval()

    def eager(self) -> Any:
        return (self._alone or self._module)(*self.inputs)

    def compile(self) -> bytes:
        inputs = tuple(self.inputs)
        calibration = [inputs] if self._recipe == "int8" else None
        return edgeling.export(self._module, inputs, quantize=self._recipe or None, calibration=calibration).buffer

    def check(self, outputs: Sequence[Tensor]) -> None:
        for actual, expected in zip(outputs, pytree.tree_leaves(self._module(*self.inputs)), strict=True):
            if self._recipe:
                decibels = sqnr(expected.numpy(), actual.numpy())
                assert decibels >= _QUANTIZED_DECIBELS, f"{decibels:.1f} dB from the float module"
            else:
                assert_same(actual, expected)
