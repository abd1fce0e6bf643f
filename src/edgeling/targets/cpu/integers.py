"""Fusing dequantize, operator, quantize into operators on bytes.

A dequantization moves past every operator that only moves or picks elements, and is taken in by the next one that
computes. A quantization is taken in by the last one that computed.
"""

import math
from dataclasses import replace

import torch

from ...ir import Graph, Node, Replacement, Rewriter, TensorType, Value, constant, rewrite, rule, upper_bound
from ...ops import DType
from ...passes.duplicates import merge_duplicates
from ...passes.nodes import (
    ADD,
    CLAMPS,
    DEQUANTIZE,
    MUL,
    PAD,
    PERMUTE,
    QUANTIZE,
    SLICE,
    VIEW,
    clamp_bounds,
    first_input,
    producer_behind,
    rebuild,
    redo,
)
from ...passes.tables import tabulate
from .layer import LAYER, Layer, Levels
from .pooling import AVG_POOL, MAX_POOL
from .quantized import quantized_by_row, quantized_operand

_MOVES = (
    *(VIEW, PERMUTE, SLICE, PAD, MAX_POOL, "aten.select_copy.int", "aten.expand_copy.default"),
    *("aten.upsample_nearest2d.vec", "aten.pixel_unshuffle.default"),
)
_POOL, _PRODUCT = "edgeling.quantized_avg_pool2d.default", "edgeling.quantized_bmm.default"

# Beyond these, a sum could leave the range in which its kernel is exact.
_MOST_DEPTH, _MOST_TAPS, _MOST_POOLED, _MOST_PRODUCT_DEPTH = 1 << 16, 512, 1 << 16, 1 << 15


def _bytes(value: Value) -> TensorType:
    return TensorType(DType.uint8, value.shape)


def runs_on_integers(node: Node) -> bool:
    """Whether a layer's weights and input are both quantized in a form that the kernels take."""
    layer: Layer = node["layer"]
    if layer.weights.is_floating_point() or layer.weights[0].numel() > (
        _MOST_TAPS if layer.is_depthwise else _MOST_DEPTH
    ):
        return False
    return bool(quantized_operand(node["input"]) or (layer.is_linear and quantized_by_row(node["input"])))


@rule(*_MOVES)
def move_bytes(rewriter: Rewriter, node: Node) -> Replacement:
    back = first_input(node).produced_by(DEQUANTIZE)
    if back is None or back["scale"] <= 0 or node.arguments.get("value", 0) != 0:
        return None
    filler = {"value": back["zero_point"]} if node.operator.name == PAD else {}
    moved = redo(rewriter, node, back["input"], **filler)
    return rebuild(rewriter, back, node.output.tensor_type, input=moved)


@rule("aten.cat.default")
def join_bytes(rewriter: Rewriter, node: Node) -> Replacement:
    backs = [back for part in node["tensors"] if (back := part.produced_by(DEQUANTIZE))]
    if len(backs) < len(node["tensors"]) or len({(back["scale"], back["zero_point"]) for back in backs}) != 1:
        return None
    joined = rebuild(rewriter, node, _bytes(node.output), tensors=[back["input"] for back in backs])
    return rebuild(rewriter, backs[0], node.output.tensor_type, input=joined)


@rule(AVG_POOL)
def pool_bytes(rewriter: Rewriter, node: Node) -> Replacement:
    back = node["input"].produced_by(DEQUANTIZE)
    if back is None or math.prod(map(upper_bound, node["kernel"])) > _MOST_POOLED:
        return None
    arguments = node.arguments | back.arguments
    return rewriter.call(_POOL, node.output.type, **arguments, offset=0.0, low=-math.inf, high=math.inf)


@rule("aten.bmm.default", "aten.mm.default")
def multiply_bytes(rewriter: Rewriter, node: Node) -> Replacement:
    left, right = quantized_operand(node["self"]), quantized_operand(node["mat2"])
    if not left or not right or not 0 < upper_bound(node["self"].shape[-1]) <= _MOST_PRODUCT_DEPTH:
        return None
    batch = (1,) * (3 - node.output.rank)
    a, b = (rewriter.view(operand[0], batch + operand[0].shape) for operand in (left, right))
    result = TensorType(DType.float32, batch + node.output.shape)
    product = rewriter.call(_PRODUCT, result, a, b, left[2], right[2], left[1] * right[1], 0.0, -math.inf, math.inf)
    return rewriter.view(product, node.output.shape)


@rule(QUANTIZE)
def quantize_in_producer(rewriter: Rewriter, node: Node) -> Replacement:
    found, move = producer_behind(rewriter, node["input"])
    levels = Levels.of(node)
    if found and found.operator is LAYER and runs_on_integers(found):
        return move(rebuild(rewriter, found, _bytes(found.output), layer=replace(found["layer"], result=levels)))
    if found and found.operator.name in (_POOL, _PRODUCT):
        low, high = levels.bounds()
        changes = {"scale": found["scale"] / levels.scale, "offset": float(levels.zero_point), "low": low, "high": high}
        return move(rebuild(rewriter, found, _bytes(found.output), **changes))
    return None


@rule(QUANTIZE)
def look_up_function(rewriter: Rewriter, node: Node) -> Replacement:
    sources: set[Value] = set()
    table = tabulate(node.output, sources, DEQUANTIZE, torch.arange(256, dtype=torch.uint8))
    if table is None or len(sources) != 1:
        return None
    (source,) = sources
    made = source.produced_by(QUANTIZE)
    low, high = (made["low"], made["high"]) if made else (0, 255)
    if table[low : high + 1].tolist() == list(range(low, high + 1)):
        return source
    return rewriter.call("edgeling.look_up.default", source.type, source, constant(table))


@rule(QUANTIZE)
def combine_bytes(rewriter: Rewriter, node: Node) -> Replacement:
    """A sum or a product of two tensors, and a clamp after it."""
    found, move = producer_behind(rewriter, node["input"])
    bounds: tuple[float, float] | None = (-math.inf, math.inf)
    if found and found.operator.name in CLAMPS:
        bounds, found = clamp_bounds(found), found["self"].producer
    if found is None or bounds is None or found.operator.name not in (ADD[0], MUL[0]):
        return None
    a, b = quantized_operand(found["self"]), quantized_operand(found["other"])
    if a and b and a[0].shape != found.output.shape:
        a, b = b, a
    if not a or not b or a[0].shape != found.output.shape or found.arguments.get("alpha", 1) != 1:
        return None
    levels, adds = Levels.of(node), found.operator.name in ADD
    b_scale = b[1] / levels.scale if adds else b[1]
    parameters = (a[1] / levels.scale, a[2], b_scale, b[2], levels.zero_point, *levels.bounds(*bounds))
    other = rewriter.view(b[0], (1,) * (a[0].rank - b[0].rank) + b[0].shape)
    operator = f"edgeling.quantized_{'add' if adds else 'mul'}.default"
    return move(rewriter.call(operator, a[0].type, a[0], other, tuple(map(float, parameters))))


@rule(QUANTIZE)
def quantize_parts(rewriter: Rewriter, node: Node) -> Replacement:
    """Each part of a concatenation, so that it is of bytes."""
    found, move = producer_behind(rewriter, node["input"])
    if found is None or found.operator.name != "aten.cat.default":
        return None
    if any(part.dtype != DType.float32 or part.data is not None for part in found["tensors"]):
        return None
    parts = [rebuild(rewriter, node, _bytes(part), input=part) for part in found["tensors"]]
    return move(rebuild(rewriter, found, _bytes(found.output), tensors=parts))


@rule(PERMUTE)
def permute_floats(rewriter: Rewriter, node: Node) -> Replacement:
    """The vector kernels transpose 32-bit elements, so an input is made NHWC before it is quantized."""
    forth = node["self"].produced_by(QUANTIZE)
    if forth is None or not rewriter.has_one_use(node["self"]):
        return None
    return rebuild(rewriter, forth, node.output.tensor_type, input=redo(rewriter, node, forth["input"]))


_RULES = (
    move_bytes,
    join_bytes,
    pool_bytes,
    multiply_bytes,
    quantize_in_producer,
    look_up_function,
    combine_bytes,
    quantize_parts,
)


def fuse_integers(graph: Graph) -> Graph:
    if not any("quantize" in node.operator.name for node in graph.walk()):
        return graph
    return rewrite(merge_duplicates(rewrite(graph, _RULES, repeat=True)), [permute_floats])
