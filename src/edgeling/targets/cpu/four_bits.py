"""Running weights that another tool rounded to 4 bits in groups, with their levels unchanged.

Our own recipe mixes each group before it rounds it, and rounds inputs group by group. These weights are not mixed, and
their inputs are rounded row by row, as in ExecuTorch's 8da4w. So they have an operator of their own.
"""

import torch

from ...ir import Node, Replacement, Rewriter, Value, constant
from ...ir.patterns import anything, constant_tensor, op, rule_for, tensor
from ...passes.nodes import VIEW, are_floats
from ...quantize.groupwise.blocks import GROUP, pack_levels
from .quantized import quantize_rows, quantized_by_row

LINEAR = "edgeling.quantized_grouped_linear.default"

_GROUPS = op(
    "quantized_decomposed.dequantize_per_channel.default",
    constant_tensor("levels"),
    constant_tensor("scales"),
    zero_points=None,
    axis=0,
    quant_min=-8,
    quant_max=7,
)
_LAYER = op("aten.linear.default", tensor("rounded"), op(VIEW, _GROUPS).named("weight"), anything("bias"))


def _fit_blocks(levels: torch.Tensor, scales: torch.Tensor, depth: int) -> bool:
    """Whether the kernel's blocks hold these weights exactly. `levels` has a row for each group."""
    group = levels.shape[-1]
    if levels.dim() != 2 or group % GROUP or depth % group or not torch.equal(scales.bfloat16().to(scales), scales):
        return False
    return levels.dtype == torch.int8 and bool(levels.min() >= -8 and levels.max() <= 7)


def _packed(levels: torch.Tensor, scales: torch.Tensor, columns: int) -> Value:
    block_scales = scales.bfloat16().repeat_interleave(levels.shape[-1] // GROUP)
    return constant(pack_levels(levels.reshape(columns, -1, GROUP), block_scales.reshape(columns, -1, 1), bits=4))


def _column_sums(levels: torch.Tensor, scales: torch.Tensor, columns: int) -> Value:
    by_group = levels.sum(1, dtype=torch.int32) * scales.double()
    return constant(by_group.reshape(columns, -1).sum(1).float())


@rule_for(_LAYER)
def keep_four_bits(
    rewriter: Rewriter, node: Node, rounded: Value, weight: Value, levels: Value, scales: Value, bias: Value | None
) -> Replacement:
    source = quantized_by_row(rounded)
    if source is None or weight.rank != 2 or not are_floats(weight, bias):
        return None
    columns, depth = weight.tensor_type.max_shape
    assert levels.data is not None and scales.data is not None
    if (bias and bias.shape != (columns,)) or not _fit_blocks(levels.data, scales.data, depth):
        return None
    blocks, sums = (derive(levels.data, scales.data, columns) for derive in (_packed, _column_sums))
    input_levels, rows = quantize_rows(rewriter, source)
    return rewriter.call(LINEAR, node.output.type, input_levels, None, rows, blocks, sums, bias)
