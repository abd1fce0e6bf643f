"""What `quantize=` stands for."""

from typing import Any, cast

from .. import catalog, targets
from ..errors import ExportError


def _halves(target: targets.Target, quantize: Any) -> bool:
    return isinstance(quantize, str) and quantize == "fp16" and isinstance(target, targets.HalvingTarget)


def target_for(target: targets.Target, quantize: Any) -> targets.Target:
    """The same, unless the recipe is one that the target applies itself."""
    return cast(targets.HalvingTarget, target).in_float16() if _halves(target, quantize) else target


def recipe_for(target: targets.Target, quantize: Any) -> Any:
    """A recipe, or None where the target computes in float under that name."""
    if quantize is None or _halves(target, quantize):
        return None
    if isinstance(quantize, str) and isinstance(target, targets.QuantizingTarget):
        return target.recipe(quantize)
    from ..quantize import groupwise, recipe

    chosen = groupwise.NAMED.get(quantize, quantize) if isinstance(quantize, str) else quantize
    if isinstance(chosen, groupwise.GroupWise):
        _require_group_wise_kernels(target)
        return chosen
    if isinstance(chosen, str):
        _require_listed(target, chosen)
    return recipe.resolve(chosen)


def _own_descriptor(target: targets.Target) -> catalog.Descriptor | None:
    """None for a target that is not installed, even if it has the name of one that is."""
    descriptor = catalog.descriptors().get(target.name)
    return descriptor if descriptor is not None and type(target) is descriptor.target else None


def quantizes_recurrent_layers(target: targets.Target) -> bool:
    descriptor = _own_descriptor(target)
    return descriptor is not None and descriptor.quantizes_recurrent_layers


def quantizes_tables(target: targets.Target) -> bool:
    descriptor = _own_descriptor(target)
    return descriptor is not None and descriptor.quantizes_tables


def _require_group_wise_kernels(target: targets.Target) -> None:
    """A target has them if its descriptor lists a group-wise recipe."""
    from ..quantize.groupwise import NAMED

    able = [each for each in catalog.descriptors().values() if NAMED.keys() & set(each.recipes)]
    if not any(isinstance(target, each.target) for each in able):
        names = " or ".join(f"'{each.name}'" for each in able)
        raise ExportError(f"group-wise weights need target {names}, not '{target.name}'. Use that, or another recipe.")


def _require_listed(target: targets.Target, name: str) -> None:
    """A target that is not installed has no descriptor, and may be given any recipe."""
    descriptor = _own_descriptor(target)
    if descriptor is None or name in descriptor.recipes:
        return
    if not descriptor.recipes:
        raise ExportError(f"target '{target.name}' computes in float. Export without quantizing.")
    raise ExportError(
        f"there is no quantization recipe {name!r} for target '{target.name}'. Give {', '.join(descriptor.recipes)}, "
        "or a Recipe."
    )
