"""Large embedding tables, stored as int8 with a scale for each row.

Rounding a row and looking it up give the same in either order. So a prepared module keeps the float table, and has a
probe after the lookup that can show what rounding does.
"""

from collections.abc import Container

import torch
from torch import nn
from torch.fx import GraphModule, Node

from .constants import constant, store
from .operators import is_float, is_frozen, name_of, reads_only_shape
from .overrides import settings_for
from .recipe import Recipe

TABLE_PROBE = "table_probe"
_LEAST_ELEMENTS = 2**18  # A megabyte of float32. Smaller tables, such as those of positions, would save little.
_LEAST_WIDTH = 8  # A row's scale takes four bytes itself.
_MOST_LEVEL = 127


def _levels_and_scales(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scales = (rows.abs().amax(-1, keepdim=True) / _MOST_LEVEL).clamp(min=torch.finfo(torch.float32).tiny)
    return (rows / scales).round(), scales


class TableProbe(nn.Module):
    """Marks the result of a lookup whose table is to be quantized."""

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return rows

    def rounded(self, rows: torch.Tensor) -> torch.Tensor:
        levels, scales = _levels_and_scales(rows)
        return levels * scales


def choose_lookups(module: GraphModule, recipe: Recipe, layers: Container[Node]) -> list[Node]:
    """The embeddings whose tables are worth quantizing. `layers` have their weights quantized too."""
    if recipe.integer_only or not recipe.fuse:
        return []
    lookups = [
        node
        for node in module.graph.nodes
        if name_of(node) == "embedding" and is_float(node) and is_frozen(node.args[0]) and settings_for(node, recipe)
    ]
    # Where something else reads a table in float, the file would hold it twice.
    read_in_float = {
        constant(module, stored).data_ptr()
        for stored in module.graph.find_nodes(op="get_attr")
        if is_float(stored)
        and is_frozen(stored)
        and any(user not in lookups and user not in layers and not reads_only_shape(user) for user in stored.users)
    }

    def is_worth_it(table: torch.Tensor) -> bool:
        is_large = table.numel() >= _LEAST_ELEMENTS and table.shape[1] >= _LEAST_WIDTH
        return is_large and table.data_ptr() not in read_in_float and bool(table.isfinite().all())

    return [lookup for lookup in lookups if is_worth_it(constant(module, lookup.args[0]))]


def probe_lookups(prepared: GraphModule, lookups: list[Node]) -> None:
    prepared.add_module(TABLE_PROBE, TableProbe())
    for lookup in lookups:
        with prepared.graph.inserting_after(lookup):
            probe = prepared.graph.call_module(TABLE_PROBE, (lookup,))
        for user in [user for user in lookup.users if user is not probe]:
            user.replace_input_with(lookup, probe)


def quantize_tables(module: GraphModule) -> None:
    """Each probed lookup gets PT2E's reference form, which `passes.lookups` turns into a lookup of bytes."""
    for probe in module.graph.find_nodes(op="call_module", target=TABLE_PROBE):
        (lookup,) = probe.all_input_nodes
        levels, scales = _levels_and_scales(constant(module, lookup.args[0]))
        stored = store(module, levels.to(torch.int8), lookup, "levels"), store(module, scales[:, 0], lookup, "scales")
        with module.graph.inserting_before(lookup):
            table = module.graph.call_function(
                torch.ops.quantized_decomposed.dequantize_per_channel.default,
                (*stored, None, 0, -_MOST_LEVEL, _MOST_LEVEL, torch.int8),
            )
        lookup.update_arg(0, table)
        probe.replace_all_uses_with(lookup)
        module.graph.erase_node(probe)
