"""What the recipes' names mean on the NPU."""

from typing import TYPE_CHECKING

from ...errors import ExportError

if TYPE_CHECKING:
    from ...quantize import Recipe

_BITS = {"8a8w": (8, 8), "int8": (8, 8), "16a8w": (16, 8), "16a4w": (16, 4)}


def named_recipe(name: str) -> "Recipe | None":
    if name == "fp16":
        return None
    if name not in _BITS:
        raise ExportError(f"target 'qualcomm' has no recipe {name!r}. Give 8a8w, 16a8w, 16a4w or fp16, or a Recipe.")
    from ...quantize import Activations, Histogram, MinMax, MseSearch, Recipe, Weights

    activation_bits, weight_bits = _BITS[name]
    return Recipe(
        # Sixteen bits have room for every outlier, and four have none.
        activations=Activations(
            bits=activation_bits, signed=False, observer=Histogram() if activation_bits == 8 else MinMax()
        ),
        weights=Weights(bits=weight_bits, observer=MinMax() if weight_bits == 8 else MseSearch()),
        int32_bias=True,
        fuse=False,
    )
