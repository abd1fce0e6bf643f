"""Looking rows up in a quantized table, without dequantizing the whole of it in each call."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ir import Node, Replacement, Rewriter, constant, reference, rule
from ..ops import DType

_LOOK_UP_BYTES = "quantized_decomposed.embedding_byte.default"


@reference(_LOOK_UP_BYTES)
def _look_up_bytes(
    weight: Tensor,
    weight_scales: Tensor,
    weight_zero_points: Tensor | None,
    weight_quant_min: int,
    weight_quant_max: int,
    indices: Tensor,
) -> Tensor:
    """ExecuTorch defines this operator, and PyTorch does not."""

    def of_rows(by_group: Tensor) -> Tensor:
        return F.embedding(indices, by_group.reshape(len(weight), -1)).unsqueeze(-1)

    scales = of_rows(weight_scales)
    groups = F.embedding(indices, weight).unflatten(-1, (scales.shape[-2], -1)).to(scales.dtype)
    centered = groups if weight_zero_points is None else groups - of_rows(weight_zero_points)
    return (centered * scales).flatten(-2)


@rule("aten.embedding.default")
def look_up_bytes(rewriter: Rewriter, node: Node) -> Replacement:
    """For a constant table with a scale for each row."""
    table = node["weight"].produced_by("quantized_decomposed.dequantize_per_channel.default")
    if table is None or table["axis"] not in (0, -2) or any(value.data is None for value in table.inputs):
        return None
    if table["input"].dtype not in (DType.int8, DType.uint8) or node.output.dtype != DType.float32:
        return None
    scales, zero_points = (
        None if table[name] is None else constant(table[name].data.to(torch.float32))
        for name in ("scales", "zero_points")
    )
    levels = (table["input"], scales, zero_points, table["quant_min"], table["quant_max"])
    return rewriter.call(_LOOK_UP_BYTES, node.output.type, *levels, rewriter.cast(node["indices"], DType.int64))
