"""Finding out whether a captured program holds where a dynamic size is 0 or 1.

PyTorch traces every dynamic size as 2 or more, and records nothing of what that decides, such as `if n == 1`. So the
module and its graph are both run at those sizes. Where they differ, the size is taken out of the program's bounds.
"""

import functools
import itertools
import traceback
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree
from torch.utils._sympy.value_ranges import ValueRanges

from ..errors import ExportError
from .attributes import scratch_state
from .origins import is_model_code, line_of_failure, line_of_node
from .size_grid import outcomes
from .size_watch import SizeWatch
from .trials import Outcome, agree, attempt, can_be_tried, varied

Point = dict[sympy.Symbol, int]
"""Sizes for some of PyTorch's variables. The others keep the example's."""

_SQUEEZES = ("squeeze", "squeeze_")
_MOST_COMBINED = 3  # with more variables than this, they are 1 only singly and all at once
# Where the model is known to branch, the branches may differ only for large or for negative inputs.
_SCALES_AT_A_BRANCH = (1, 100, -1)


@dataclass(frozen=True)
class _Finding:
    reason: str
    changes_the_answer: bool = False
    is_checked_in_the_graph: bool = False


class _MisjudgedShapeError(Exception):
    def __init__(self, node: torch.fx.Node) -> None:
        self.node = node


def _value(expression: Any, sizes: dict[sympy.Symbol, sympy.Integer]) -> Any:
    """The expression at these sizes, or None if it depends on tensor data."""
    try:
        value = expression.xreplace(sizes)
    except ZeroDivisionError:
        return None
    return int(value) if not getattr(value, "free_symbols", None) else None


class _CheckedRun(torch.fx.Interpreter):
    """Runs a graph, and compares each result's shape with the one that tracing worked out."""

    def __init__(self, exported: ExportedProgram, sizes: Point) -> None:
        super().__init__(exported.graph_module)
        self.extra_traceback = False
        numbers = {variable: sympy.Integer(size) for variable, size in sizes.items()}
        self.value_of = functools.cache(lambda expression: _value(expression, numbers))

    def run_node(self, node: torch.fx.Node) -> Any:
        result = super().run_node(node)
        for traced, actual in zip(pytree.tree_leaves(node.meta.get("val")), pytree.tree_leaves(result), strict=False):
            if isinstance(traced, torch.Tensor) and isinstance(actual, torch.Tensor):
                expected = [size if isinstance(size, int) else self.value_of(size.node.expr) for size in traced.shape]
                pairs = zip(expected, actual.shape, strict=False)
                if len(expected) != actual.dim() or any(size not in (None, found) for size, found in pairs):
                    raise _MisjudgedShapeError(node)
        return result


class SmallSizes:
    """`function` calls the method that was captured, and `written` has the ids of the tensors that it changes."""

    def __init__(
        self,
        exported: ExportedProgram,
        watch: SizeWatch,
        module: torch.nn.Module,
        function: Callable[..., Any],
        written: Collection[int],
    ) -> None:
        self.exported = exported
        self.watch = watch
        self.module = module
        self.function = function
        self.written = written
        self.example = {variable: int(size) for variable, size in watch.shape_env.backed_var_to_val.items()}
        self.variables = [
            variable
            for variable in exported.range_constraints
            if variable in self.example and watch.shape_env.replace(variable) == variable
        ]
        self.leaders = self._leaders_by_name()
        self.variables = [variable for variable in self.variables if variable not in self.leaders]
        specs = exported.graph_signature.input_specs
        self.placeholders = list(zip(specs, exported.graph.find_nodes(op="placeholder"), strict=True))
        self.can_run = can_be_tried(exported)
        # Where tracing found two sizes to be equal, one variable now stands for both.
        unified = watch.shape_env.replace
        self.guards = [unified(guard.expr) for guard in watch.shape_env.guards]
        self.branches = {unified(holds): line for holds, line in watch.branches.items()}

    def _leaders_by_name(self) -> dict[sympy.Symbol, sympy.Symbol]:
        """For each variable that shares its Dim with an earlier one: that earlier one, which it must always equal.

        Tracing gives them one variable, except where the Dim's `max` is 2: it then takes them all for 2 anyway.
        """
        first_by_name: dict[str, sympy.Symbol] = {}
        leaders = {}
        for declared, traced in self.watch.sizes.items():
            variable = self.watch.shape_env.replace(traced)
            if declared.name and variable in self.variables:
                first = first_by_name.setdefault(declared.name, variable)
                if first != variable:
                    leaders[variable] = first
        return leaders

    def _inputs(self, point: Point) -> Any:
        """The example's `(args, kwargs)`, cut or repeated to these sizes."""
        sizes = {variable: sympy.Integer(size) for variable, size in (self.example | point).items()}
        leaves, structure = pytree.tree_flatten(self.exported.example_inputs)
        fakes = [node.meta.get("val") for spec, node in self.placeholders if spec.kind is InputKind.USER_INPUT]
        resized = []
        for leaf, fake in zip(leaves, fakes, strict=True):
            if isinstance(fake, torch.SymInt):
                leaf = _value(fake.node.expr, sizes)
            elif isinstance(fake, torch.Tensor):
                for dim, size in enumerate(fake.shape):
                    if isinstance(size, torch.SymInt):
                        length = max(0, _value(size.node.expr, sizes))
                        leaf = leaf.index_select(dim, torch.arange(length) % leaf.shape[dim])
            resized.append(leaf)
        return pytree.tree_unflatten(resized, structure)

    def _run_graph(self, points: list[Point], calls: list[Any]) -> list[Outcome]:
        stored = {**self.exported.state_dict, **self.exported.constants}
        tensors = [stored[spec.target] for spec, _ in self.placeholders if spec.kind is not InputKind.USER_INPUT]
        # Buffers are copied even if not known to be written: batch norm updates its statistics without saying so.
        copies = {
            id(tensor): tensor.detach().clone()
            for tensor in tensors
            if isinstance(tensor, torch.Tensor)
            and (id(tensor) in self.written or not isinstance(tensor, torch.nn.Parameter))
        }
        state = [copies.get(id(tensor), tensor) for tensor in tensors]

        def run_at(point: Point) -> Callable[..., Any]:
            run = _CheckedRun(self.exported, self.example | point).run
            return lambda *args, **kwargs: run(*state, *pytree.tree_leaves((args, kwargs)), enable_io_processing=False)

        return [attempt(run_at(point), inputs) for point, inputs in zip(points, calls, strict=True)]

    def _first_difference(
        self, point: Point, scale: float, must_succeed: bool = False
    ) -> tuple[Outcome, Outcome] | None:
        """The module's outcome and the graph's. State shows in a second call, which has the example's sizes."""
        points = [point, {}] if self.written else [point]
        calls = [varied(self._inputs(each), seed, scale) for seed, each in enumerate(points)]
        with scratch_state(self.module, self.written):
            eager = [attempt(self.function, inputs) for inputs in calls]
        for ours, theirs in zip(eager, self._run_graph(points, calls), strict=True):
            if not agree(ours, theirs) or (must_succeed and ours.error):
                return ours, theirs
            if ours.error:
                break
        return None

    def _branch(self, point: Point) -> str | None:
        """The source line of a branch that goes the other way at these sizes."""
        sizes = self.example | point
        return next((line for holds, line in self.branches.items() if fails_at(holds, sizes)), None)

    def holds_at(self, point: Point) -> bool:
        """Whether the module takes these sizes, and the graph gives its answers there."""
        scales = (1,) if self._branch(point) is None else _SCALES_AT_A_BRANCH
        return not any(self._first_difference(point, scale, must_succeed=True) for scale in scales)

    def _examine(self, point: Point) -> _Finding | None:
        branch = self._branch(point)
        if not self.can_run:
            return None if branch is None else _Finding(f"the model takes another path at {branch}")
        scales = (1,) if branch is None else _SCALES_AT_A_BRANCH
        difference = next(filter(None, (self._first_difference(point, scale) for scale in scales)), None)
        if difference is None:
            return None
        eager, graph = difference
        if isinstance(graph.error, _MisjudgedShapeError):
            node = graph.error.node
            if getattr(node.target, "_opname", "") in _SQUEEZES:
                return _Finding(f"{line_of_node(node)} squeezes that dimension", is_checked_in_the_graph=True)
            return _Finding(f"tracing misjudges the shape of the result of {line_of_node(node)}")
        if eager.error:
            frames = traceback.extract_tb(eager.error.__traceback__)
            is_the_models_check = is_model_code(frames[-1].filename) or frames[-1].filename == torch.__file__
            if len(point) > 1 and not is_the_models_check:
                return None  # as a norm over one element: raising a bound for that would refuse sizes that work
            return _Finding(f"the model fails at {line_of_failure(frames)}")
        if self._first_difference({}, 1):
            # They differ at the example's sizes too, as when the model draws from Python's random numbers.
            return None if branch is None else _Finding(f"the model takes another path at {branch}")
        if graph.error and branch is None:
            return _Finding(f"the traced graph fails: {graph.error}")
        where = f"takes another path at {branch}" if branch else f"computes something else in {_name(self.function)}"
        return _Finding(f"the model {where}", changes_the_answer=True)

    def _allows(self, point: Point) -> bool:
        limits = self.exported.range_constraints
        if not all(limits[variable].lower <= size <= limits[variable].upper for variable, size in point.items()):
            return False
        # A guard that fails for larger sizes too is checked on each call. Any other is waived for 0 and 1.
        larger = {
            variable: range(max(2, int(limits[variable].lower)), int(limits[variable].upper) + 1)
            for variable in self.variables
            if limits[variable].upper.is_Integer
        }
        failing = [guard for guard in self.guards if fails_at(guard, self.example | point)]
        return not any(False in outcomes(guard, larger) for guard in failing)

    def _points(self) -> Iterator[tuple[sympy.Symbol, Point]]:
        """Each with the variable whose least size must rise if the program is wrong there."""
        count = len(self.variables)
        for size in range(1, count + 1) if count <= _MOST_COMBINED else (1, count):
            for group in itertools.combinations(self.variables, size):
                yield group[-1], dict.fromkeys(group, 1)
        for variable in self.variables:
            # Behind a branch there may be another, on a different size, which tracing never saw.
            others = [other for other in self.variables if other != variable]
            for other in others if self._branch({variable: 1}) is not None else ():
                limits = self.exported.range_constraints[other]
                for end in (max(2, limits.lower), limits.upper):
                    if sympy.sympify(end).is_Integer and end != self.example[other]:
                        yield variable, {variable: 1, other: int(end)}
            yield variable, {variable: 0}

    def narrow(self) -> list[str]:
        """Raise the least sizes where the program would be wrong. Returns what the user should be told."""
        sentences = []
        for variable, point in self._points():
            whole = point | {follower: point[leader] for follower, leader in self.leaders.items() if leader in point}
            finding = self._examine(whole) if self._allows(whole) else None
            if finding is None:
                continue
            size = point[variable]
            sizes = " and ".join(f"{self.watch.label(each)} is {value}" for each, value in point.items())
            asked_for = [
                each for each, traced in self.watch.sizes.items() if self.watch.shape_env.replace(traced) == variable
            ]
            if finding.changes_the_answer and any(each.is_named and each.min == size == 1 for each in asked_for):
                raise ExportError(
                    f"where {sizes}, {finding.reason}, but PyTorch traces only the path for sizes of 2 or more. Give "
                    "that dimension min=2 and export size 1 as a method of its own, or write one path for all sizes."
                )
            if not finding.is_checked_in_the_graph:
                limits = self.exported.range_constraints[variable]
                self.exported.range_constraints[variable] = ValueRanges(size + 1, limits.upper)
            # A Dim starts at 0 unless told otherwise, and few of those who leave it so mean to pass nothing.
            if size == 1 or finding.changes_the_answer:
                label = self.watch.label(variable)
                sentences.append(f"{label} must be at least {size + 1}: where {sizes}, {finding.reason}")
        return list(dict.fromkeys(sentences))


def fails_at(condition: Any, sizes: Point) -> bool:
    try:
        return condition.xreplace({variable: sympy.Integer(size) for variable, size in sizes.items()}) == sympy.false
    except (ZeroDivisionError, AssertionError):  # PyTorch's Mod asserts that its operands are not negative
        return False


def _name(function: Any) -> str:
    code = getattr(function.forward, "__code__", None)
    return f"{code.co_name} ({code.co_filename}:{code.co_firstlineno})" if code else "forward"


def admit_small_sizes(exported: ExportedProgram, watch: SizeWatch) -> None:
    """PyTorch records 2 as the least size of a Dim.AUTO, though it accepts 1. Put back what was declared."""
    least: dict[sympy.Symbol, int] = {}
    for declared, traced in watch.sizes.items():
        variable = watch.shape_env.replace(traced)
        if variable.is_Symbol:
            least[variable] = max(least.get(variable, 0), 1 if declared.min is None else declared.min)
    for variable, size in least.items():
        limits = exported.range_constraints.get(variable)
        if limits is not None and limits.lower == 2 and size < 2:
            exported.range_constraints[variable] = ValueRanges(size, limits.upper)


def misjudged_slice(exported: ExportedProgram, examples: Point, point: Point) -> str | None:
    """The line of a slice that has another length at these sizes than tracing gave it, as `x[:2]` of one row has.

    This is all that can be found without the module, in a program that the user captured.
    """
    sizes = {variable: sympy.Integer(size) for variable, size in (examples | point).items()}

    def number(item: Any) -> Any:
        item = item.meta.get("val") if isinstance(item, torch.fx.Node) else item
        return _value(item.node.expr, sizes) if isinstance(item, torch.SymInt) else item

    for node in exported.graph.find_nodes(op="call_function", target=torch.ops.aten.slice.Tensor):
        given: dict[str, Any] = dict(zip(("self", "dim", "start", "end", "step"), node.args, strict=False))
        given |= node.kwargs
        dim = given.get("dim", 0)
        lengths = [number(each.meta["val"].shape[dim]) for each in (given["self"], node)]
        limits = [given.get(name) for name in ("start", "end", "step")]
        depends_on_data = None in lengths or any(item is not None and number(item) is None for item in limits)
        if not depends_on_data and len(range(lengths[0])[slice(*map(number, limits))]) != lengths[1]:
            return line_of_node(node)
    return None
