"""What `quantize=` stands for."""

from typing import Any

from .. import targets
from ..errors import ExportError


def recipe_for(target: targets.Target, quantize: Any) -> Any:
    """A recipe, or None where the target computes in float under that name."""
    if quantize is None:
        return None
    if isinstance(quantize, str) and isinstance(target, targets.QuantizingTarget):
        return target.recipe(quantize)
    from ..quantize import groupwise, recipe

    chosen = groupwise.NAMED.get(quantize, quantize) if isinstance(quantize, str) else quantize
    if not isinstance(chosen, groupwise.GroupWise):
        return recipe.resolve(chosen)
    if not isinstance(target, targets.Cpu):
        raise ExportError(f"group-wise weights need target 'cpu', not '{target.name}'. Use that, or another recipe.")
    return chosen
