"""Finding out whether a captured program holds where a size that it computes, such as a feature map's height, is 1.

To work out strides, PyTorch asks whether such a size is 1, and keeps the example's answer as a guard. A program would
then refuse every image that is small enough. Few models care, so the module and its graph are both run at such sizes,
and the guard is dropped if they agree.
"""

from collections.abc import Iterator
from typing import Any

import sympy
from torch.export.exported_program import _convert_guards_to_code

from .size_grid import outcomes
from .small_sizes import Point, SmallSizes, fails_at


def _excludes_only_one(guard: Any) -> bool:
    """Whether it says no more than that some size is not 1."""
    if isinstance(guard, sympy.And | sympy.Or):
        return all(map(_excludes_only_one, guard.args))
    if isinstance(guard, sympy.Gt | sympy.Lt):
        return guard.lts == 1  # Its lesser side.
    if isinstance(guard, sympy.Ge | sympy.Le):
        return guard.lts == 2
    if not isinstance(guard, sympy.Ne):
        return False
    factor, _ = guard.lhs.as_coeff_Mul()  # `16 * n != 16` compares two strides.
    return guard.rhs == factor


def _breaking_points(guard: Any, example: Point, least: Point) -> Iterator[Point]:
    """The largest size of each variable that breaks it, with the others as in the example, and at their least."""
    for variable in sorted(guard.free_symbols, key=str):
        for others in (example, least):
            alone = guard.xreplace({other: sympy.Integer(size) for other, size in others.items() if other != variable})
            if not fails_at(alone, {variable: least[variable]}):
                continue
            # Sizes grow with the input's, so those that break the guard come first.
            broken, kept = least[variable], example[variable] + 1
            while kept - broken > 1:
                middle = (broken + kept) // 2
                broken, kept = (middle, kept) if fails_at(alone, {variable: middle}) else (broken, middle)
            yield others | {variable: broken}


def admit_derived_sizes_of_one(trials: SmallSizes) -> None:
    """Drops those guards from the captured program that the trials show to be needless."""
    exported, shape_env = trials.exported, trials.watch.shape_env
    limits = {variable: exported.range_constraints[variable] for variable in trials.variables}
    if not trials.can_run or trials.leaders or not all(each.upper.is_Integer for each in limits.values()):
        return
    ranges = {variable: range(max(2, int(each.lower)), int(each.upper) + 1) for variable, each in limits.items()}
    least = {variable: sizes.start for variable, sizes in ranges.items()}
    example = {variable: trials.example[variable] for variable in ranges}

    doubted = {guard for guard in trials.guards if _excludes_only_one(guard) and False in outcomes(guard, ranges)}
    firm = set(trials.guards) - doubted
    points = {tuple(point.items()) for guard in doubted for point in _breaking_points(guard, example, least)}
    needless: set[Any] = set()
    broken_where_wrong = []
    for point in map(dict, points):
        if any(fails_at(guard, point) for guard in firm):
            continue
        broken = {guard for guard in doubted if fails_at(guard, point)}
        if trials.holds_at(point):
            needless |= broken
        else:
            broken_where_wrong.append(broken)
    # Some guard must remain to refuse each point at which the program would be wrong.
    needless -= {guard for broken in broken_where_wrong if broken <= needless for guard in broken}
    if needless:
        shape_env.guards[:] = [guard for guard in shape_env.guards if shape_env.replace(guard.expr) not in needless]
        exported._guards_code = _convert_guards_to_code(exported.graph_module)
