"""A module as an ExportedProgram, by `torch.export`."""

import collections
import contextlib
import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch._guards import TracingContext
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from ..errors import ExportError
from . import reshaping  # noqa: F401
from .attributes import Attributes
from .declared import declared_sizes, plain_shapes
from .derived_sizes import admit_derived_sizes_of_one
from .detection import traceable_detection
from .failures import explained
from .fake_quantizers import fake_quantizers_traceable
from .lengths import DynamicLengthAsked, StopAtDynamicLength, symbolic_len
from .older_torch import extra_keywords_counted_once
from .packed import TracePackedSequences
from .python_state import refuse_python_state
from .recurrent import KeepRecurrentLayersWhole
from .size_watch import SizeWatch, listed, warn_of_constraints
from .small_sizes import SmallSizes, admit_small_sizes
from .state import UNKEPT_WRITES, StateRecorder
from .substitutes import Substitutes
from .suppression import batched_nms_kept_whole
from .trials import can_be_tried

# In the `meta` of a captured graph, and so of the modules made from it: the user has heard of its constraints.
_REPORTED = "edgeling_reported"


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
        twin.__dict__[hooks] = collections.OrderedDict()
    return twin


class _AttachWatch(TorchFunctionMode):
    """`torch.export` makes its own ShapeEnv. The trace's first call of a function is the chance to reach it."""

    def __init__(self, watch: SizeWatch, inputs: Any) -> None:
        super().__init__()
        self.watch = watch
        self.inputs = pytree.tree_leaves(inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_dynamo_compiling() and self.watch.shape_env is None:
            context: Any = TracingContext.try_get()
            if context is not None:
                self.watch.attach(context.fake_mode.shape_env, self.inputs)
        return func(*args, **(kwargs or {}))


class _Capture:
    """One method. It is traced once, and again only where the first trace shows the need."""

    def __init__(self, module: torch.nn.Module, example: Example, method: str) -> None:
        self.module = module
        self.called = _with_forward(module, method)
        # A loaded model takes keyword inputs by position too, so they must be in the order of the signature.
        signature = inspect.signature(self.called.forward)
        ordered = dict.fromkeys(name for name in signature.parameters if name in example.kwargs) | dict(example.kwargs)
        try:
            signature.bind(*example.args, **ordered)
        except TypeError as error:
            raise ExportError(
                f"torch.export cannot capture the model, as the example inputs do not fit {method}"
                f"({', '.join(signature.parameters)}): {error}. Give one for each parameter, in a tuple or a dict."
            ) from None
        args, kwargs = pytree.tree_map_only(np.ndarray, _own_copy, (tuple(example.args), ordered))
        self.inputs = pytree.tree_map(_own_copy, (args, kwargs))
        with explained():
            self.shapes = plain_shapes(self.called, args, kwargs, example.dynamic_shapes)
            self.declared = declared_sizes(self.called, args, kwargs, self.shapes)
        # PyTorch interprets a graph's nodes, so none of its Python code runs.
        self.runs_python = not isinstance(module, torch.fx.GraphModule)
        self.asks_for_lengths = False

    def _trace(self, generalize: bool, promoted: Mapping[str, torch.Tensor]) -> ExportedProgram:
        self.watch = SizeWatch(self.declared, generalize)
        self.recorder = StateRecorder(self.module, promoted)
        with contextlib.ExitStack() as stack:
            stack.callback(Attributes(self.module).restore)
            stack.enter_context(extra_keywords_counted_once(self.called))
            stack.enter_context(traceable_detection())
            stack.enter_context(batched_nms_kept_whole())
            stack.enter_context(fake_quantizers_traceable(self.module))
            for mode in (Substitutes(), KeepRecurrentLayersWhole(), TracePackedSequences(self.module)):
                stack.enter_context(mode)
            stack.enter_context(symbolic_len() if self.asks_for_lengths else StopAtDynamicLength())
            stack.enter_context(_AttachWatch(self.watch, self.inputs))
            if self.runs_python:
                stack.enter_context(self.recorder.watching(self.called))
            try:
                with torch.no_grad():
                    return torch.export.export(self.called, *self.inputs, dynamic_shapes=self.shapes)
            except Exception as error:
                if constraints := self.watch.new_constraints():
                    error.add_note(f"Tracing found that:{listed(constraints)}")
                raise

    def _trace_sizes(self, promoted: Mapping[str, torch.Tensor]) -> ExportedProgram:
        """A model may rely on one of PyTorch's shortcuts, as when it views a tensor that is contiguous by chance."""
        try:
            return self._trace(True, promoted)
        except DynamicLengthAsked:
            self.asks_for_lengths = True
            return self._trace_sizes(promoted)
        except Exception:
            if not self.watch.has_generalized:
                raise
        return self._trace(False, promoted)

    def _trace_state(self) -> ExportedProgram:
        """A plain tensor that the model both reads and changes is state, and must be a buffer for a second trace."""
        exported = self._trace_sizes({})
        read = {id(tensor) for tensor in exported.constants.values()} | self.recorder.moved
        promoted = {path: tensor for path, tensor in self.recorder.plain_writes.items() if id(tensor) in read}
        if promoted:
            exported = self._trace_sizes(promoted)
        exported.graph_module.meta[UNKEPT_WRITES] = {
            path: id(item) for path, item in self.recorder.plain_writes.items()
        }
        return exported

    def _trials(self, exported: ExportedProgram) -> SmallSizes:
        return SmallSizes(exported, self.watch, self.module, self.called, self.recorder.written)

    def run(self) -> ExportedProgram:
        with explained():
            exported = self._trace_state()
        watch = self.watch
        admit_small_sizes(exported, watch)
        if self.declared:
            admit_derived_sizes_of_one(self._trials(exported))
        constraints = [
            f"{size.label} is fixed at {traced}, its size in the example. Give it a size of 2 or more there"
            for size, traced in watch.sizes.items()
            if traced.is_Integer
        ]
        guards = watch.new_constraints()
        if not all(size.is_named for size in self.declared):  # else PyTorch has proved the guards
            constraints += guards
        if self.runs_python and self.recorder.lost and can_be_tried(exported):
            refuse_python_state(self.module, self.called, self.inputs, self.recorder)
        if self.runs_python and self.declared:
            constraints += self._trials(exported).narrow()
        if self.runs_python or _REPORTED not in self.module.meta:  # type: ignore[operator]
            warn_of_constraints(constraints)
        exported.graph_module.meta[_REPORTED] = True
        return exported


def capture(module: torch.nn.Module, example: Example, method: str = "forward") -> ExportedProgram:
    """The module is left as it was."""
    return _Capture(module, example, method).run()
