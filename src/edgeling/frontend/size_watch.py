"""Watching the questions that tracing asks about dynamic sizes.

PyTorch answers each from the example, and records the answer as a guard: a condition that every call must meet. The
watch stands in front of that. It avoids the guards that the declared bounds make needless, and notes the source line of
the others.
"""

import functools
import math
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

import sympy
import torch
from torch.fx.experimental import sym_node, symbolic_shapes
from torch.utils._sympy.printers import PythonPrinter

from .declared import DeclaredSize
from .guards import is_about_layout
from .origins import current_line, is_model_code
from .size_grid import is_tried_everywhere, outcomes

_PASSES_QUESTIONS_ON = (sym_node.__file__, symbolic_shapes.__file__, torch.__file__)
_SLICING = ("_compute_slice_index", "slice_forward")
CONSTRAINTS_WARNING = "the program will refuse some of the sizes that dynamic_shapes allows"
_LINES_SHOWN = 4

# It asks whether `total_length` is too short, which depends on tensor data. `packed` checks that on each call instead.
_PADDING = "pad_packed_sequence"


def _asker() -> FrameType:
    """The frame of the code that asked the current question."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename in _PASSES_QUESTIONS_ON:
        frame = frame.f_back
    return frame


class SizeWatch:
    """Takes the place of one ShapeEnv's `evaluate_sym_node`.

    PyTorch's operators often ask whether a shortcut applies, such as whether a tensor is contiguous, and name an answer
    that is right for any size. With `generalize`, they get that answer wherever the true one depends on the size.
    """

    def __init__(self, declared: Sequence[DeclaredSize], generalize: bool) -> None:
        self.declared = declared
        self.generalize = generalize
        self.has_generalized = False
        self.shape_env: Any = None
        self.sizes: dict[DeclaredSize, Any] = {}
        """The expression that each declared size started as."""
        self.branches: dict[Any, str] = {}
        """The conditions on sizes that the model's own code found to hold, each with its source line."""
        self._guard_lines: dict[Any, str] = {}
        self._reported = 0
        self._outcomes = functools.cache(self._outcomes_from)

    @staticmethod
    def of(shape_env: Any) -> "SizeWatch | None":
        watch = getattr(shape_env, "evaluate_sym_node", None)
        return watch if isinstance(watch, SizeWatch) else None

    def attach(self, shape_env: Any, inputs: Sequence[Any]) -> None:
        """`inputs` are the flat example inputs, whose fakes the ShapeEnv has just made."""
        self.shape_env = shape_env
        varying = {size.position for size in self.declared}
        faked = [at for at, leaf in enumerate(inputs) if isinstance(leaf, torch.Tensor) or at in varying]
        fakes = {at: tracked.fake for at, tracked in zip(faked, shape_env.tracked_fakes, strict=False)}
        for size in self.declared:
            number = fakes[size.position] if size.dim is None else fakes[size.position].shape[size.dim]
            self.sizes[size] = number.node.expr if isinstance(number, torch.SymInt) else sympy.Integer(number)
        self._evaluate = shape_env.evaluate_sym_node
        shape_env.evaluate_sym_node = self

    def _ranges(self, least: int) -> dict[Any, range]:
        """The declared sizes from `least` on, for the variables that have an upper bound."""
        return {
            variable: range(max(least, size.min or 0), int(size.max) + 1)
            for size, variable in self.sizes.items()
            if variable.is_Symbol and size.max < math.inf
        }

    def _outcomes_from(self, condition: Any, least: int) -> frozenset[bool]:
        return outcomes(condition, self._ranges(least))

    def __call__(self, node: Any, size_oblivious: bool = False, fallback_value: bool | None = None) -> Any:
        expression = node.expr
        if not expression.free_symbols:
            return self._evaluate(node, size_oblivious, fallback_value)
        asker = _asker().f_code
        if node.hint is None and asker.co_name == _PADDING:
            return False
        if isinstance(node.hint, bool):
            if is_model_code(asker.co_filename):
                holds = expression if node.hint else sympy.Not(expression)
                if holds not in self.branches:
                    self.branches[holds] = current_line()
            answer = self._without_a_guard(expression, fallback_value, asker.co_name in _SLICING)
            if answer is not None:
                return answer
        known = len(self.shape_env.guards)
        answer = self._evaluate(node, size_oblivious, fallback_value)
        for guard in self.shape_env.guards[known:]:
            self._guard_lines[guard.expr] = current_line()
        return answer

    def _without_a_guard(self, condition: Any, general_answer: bool | None, is_slicing: bool) -> bool | None:
        may_generalize = self.generalize and general_answer is not None
        # PyTorch takes every size to be 2 or more. A slice, as `x[:2]`, can do without that assumption.
        found = self._outcomes(condition, 1 if is_slicing and may_generalize else 2)
        if len(found) == 1 and is_tried_everywhere(condition, self._ranges(2)):
            return True in found
        if len(found) == 2 and may_generalize:
            follows_from_guards = self.shape_env._maybe_evaluate_static(condition) is not None
            if not follows_from_guards or len(self._outcomes(condition, 2)) == 1:
                self.has_generalized = True
                return general_answer
        return None

    def label(self, expression: Any) -> str:
        """The expression in the inputs' names."""
        names: dict[Any, sympy.Symbol] = {}
        for size, variable in self.sizes.items():
            if variable.is_Symbol:
                names.setdefault(variable, sympy.Symbol(size.label, integer=True))
        return PythonPrinter().doprint(expression.xreplace(names))

    def line_that_fixes(self, variable: Any) -> str:
        lines = [line for guard, line in self._guard_lines.items() if variable in guard.free_symbols]
        return lines[-1] if lines else ""

    def new_constraints(self, skip_layout: bool = False) -> list[str]:
        """A sentence for each guard since the last call that excludes some of the declared sizes."""
        if self.shape_env is None:
            return []
        ranges = self._ranges(2)
        for size, variable in self.sizes.items():
            traced = self.shape_env.var_to_range.get(variable)
            if variable.is_Symbol and size.min is None and variable in ranges and not traced.is_singleton():
                ranges[variable] = range(max(2, int(traced.lower)), ranges[variable].stop)  # no least size was asked
        sentences = {}
        for guard in (guard.expr for guard in self.shape_env.guards[self._reported :]):
            ties_two_inputs = isinstance(guard, sympy.Eq) and all(side.is_Symbol for side in guard.args)
            if ties_two_inputs or (skip_layout and is_about_layout(guard)):
                continue
            line = self._guard_lines.get(guard, "")
            if isinstance(guard, sympy.Eq) and guard.lhs in self.sizes.values() and guard.rhs.is_Integer:
                sentences[guard] = f"{self.label(guard.lhs)} is fixed at {guard.rhs}{line and ' by '}{line}"
            elif False in outcomes(guard, ranges):
                sentences[guard] = f"{self.label(guard)} must hold{line and ', because of '}{line}"
        self._reported = len(self.shape_env.guards)
        return list(sentences.values())


def warn_of_constraints(sentences: Sequence[str]) -> None:
    if sentences:
        warnings.warn(
            f"{CONSTRAINTS_WARNING}:{listed(sentences)}\nNarrow dynamic_shapes, or make that code work for every size.",
            stacklevel=2,
        )


def listed(sentences: Sequence[str]) -> str:
    lines = [f"\n  {sentence}" for sentence in sentences[:_LINES_SHOWN]]
    if len(sentences) > _LINES_SHOWN:
        lines.append(f"\n  and {len(sentences) - _LINES_SHOWN} more")
    return "".join(lines)
