"""Microcontrollers and DSPs: int8 operators with fixed-point requantization, on NHWC images, with unpadded weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from torch.export import ExportedProgram

from ...errors import ExportError
from ...ir import Graph, Node, Origin, rewrite
from ...passes import canonical, decompose, has_kernel, simplify
from ...passes.constants import fold_constants
from ...passes.duplicates import merge_duplicates
from ...passes.layout import propagate_layout
from . import elementwise, expansion, float_layers, layers, levels, moves, pooling, references, rows
from .limits import enforce_limits

if TYPE_CHECKING:
    from ...quantize import Recipe

del references  # imported for what it registers with the evaluator

_INTEGER_RULES = (
    fold_constants,
    *moves.RULES,
    *layers.RULES,
    *pooling.RULES,
    *rows.RULES,
    *elementwise.RULES,
    moves.quantize_before_move,
)


def _is_kept(node: Node) -> bool:
    if node.operator.name in float_layers.OPERATORS:
        return float_layers.has_float_form(node)
    return has_kernel(node) or rows.is_rms_norm(node)


@dataclass(frozen=True, kw_only=True)
class Microcontroller:
    name: ClassVar[str]
    stock: ClassVar[bool] = False

    ram_limit: int | None = None
    flash_limit: int | None = None
    per_channel: bool = False

    def __post_init__(self) -> None:
        for option, limit in (("ram_limit", self.ram_limit), ("flash_limit", self.flash_limit)):
            if limit is not None and (type(limit) is not int or limit < 1):
                raise ExportError(f"{option} is {limit!r}. Give a positive number of bytes, or None for no limit.")

    def recipe(self, name: str) -> "Recipe":
        from ...quantize import Activations, Recipe, Weights

        if name != "int8":
            raise ExportError(f"target '{self.name}' has no quantization recipe {name!r}. Give int8, or a Recipe.")
        cadence = self.name == "xtensa"
        return Recipe(
            activations=Activations(least_scale=2**-12 if cadence else None),
            weights=Weights(per_channel=self.per_channel, symmetric=self.per_channel or not cadence),
            int32_bias=True,
            integer_only=True,
        )

    def expand(self, exported: ExportedProgram) -> ExportedProgram:
        return expansion.expand(exported)

    def lower(self, graph: Graph) -> Graph:
        graph = simplify(rewrite(decompose(graph, _is_kept), [*canonical.RULES, *levels.RULES]))
        graph = merge_duplicates(rewrite(graph, _INTEGER_RULES, repeat=True))
        graph = rewrite(graph, [layers.leave_sums, *float_layers.RULES])
        graph = rewrite(propagate_layout(graph), [*moves.RULES, layers.read_in_place], repeat=True)
        return simplify(rewrite(graph, [elementwise.store_table]))

    def supports(self, node: Node) -> bool:
        return has_kernel(node) and node.operator.name not in float_layers.OPERATORS

    def check(self, buffer: bytes, origins: Mapping[str, Sequence[tuple[Origin, ...]]]) -> None:
        enforce_limits(buffer, origins, self.ram_limit, self.flash_limit)


@dataclass(frozen=True, kw_only=True)
class Xtensa(Microcontroller):
    """Cadence's DSPs. The limits are in bytes, for the whole firmware. `per_channel` is for the recipe `int8`."""

    name: ClassVar[str] = "xtensa"


@dataclass(frozen=True, kw_only=True)
class CortexM(Microcontroller):
    """Arm's Cortex-M. The limits are in bytes, for the whole firmware. `per_channel` is for the recipe `int8`."""

    name: ClassVar[str] = "cortex-m"

    per_channel: bool = True
