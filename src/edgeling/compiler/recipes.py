"""What `quantize=` stands for."""

from typing import Any

from .. import targets


def recipe_for(target: targets.Target, quantize: Any) -> Any:
    """A recipe, or None where the target computes in float under that name."""
    if quantize is None:
        return None
    if isinstance(quantize, str) and isinstance(target, targets.QuantizingTarget):
        return target.recipe(quantize)
    from ..quantize.recipe import resolve

    return resolve(quantize)
