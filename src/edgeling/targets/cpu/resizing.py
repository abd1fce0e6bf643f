"""Resizing as one operator in either layout, on floats or on bytes."""

from ...ir import Node, Replacement, Rewriter, rule, upper_bound
from ...ir.patterns import op, rule_for
from ...ops import DType
from ...passes.layout import RESIZE, arrange, inverse
from ...passes.nodes import DEQUANTIZE, PERMUTE, QUANTIZE, are_floats, first_input, moved, rebuild, redo_all
from .results import Written, writing_bytes

NEAREST = 1
_TAPS = {
    "aten.upsample_nearest2d.vec": NEAREST,
    "aten.upsample_bilinear2d.vec": 2,
    "aten.upsample_bicubic2d.default": 4,
}

# Planes are resized along their rows one element at a time, but only once for all the result's rows in between.
_LEAST_GROWTH_IN_PLANES = 4


@rule(*_TAPS)
def fuse_resizing(rewriter: Rewriter, node: Node) -> Replacement:
    source = first_input(node)
    if not are_floats(source, node.output):
        return None
    if "scale_factors" in node.arguments:
        factors = node["scale_factors"]
    else:
        factors = (node["scales_h"] or 0.0, node["scales_w"] or 0.0)
    settings = (_TAPS[node.operator.name], node.arguments.get("align_corners", False), Written().parameters())
    return rewriter.call(RESIZE, node.output.type, source, 2, node["output_size"], factors, *settings)


def _reading_bytes(rewriter: Rewriter, resize: Node, dequantize: Node) -> Node:
    """The weights of each result add up to 1, so the levels can be blended before they are made real."""
    written = Written(dequantize["scale"], -dequantize["zero_point"] * dequantize["scale"])
    changes = {"input": dequantize["input"], "parameters": written.parameters()}
    return rewriter.add(RESIZE, [resize.output.type], resize.arguments | changes)


@rule_for(op(RESIZE, op(DEQUANTIZE, zero_point=0).node_named("dequantize"), ...))
def resize_bytes(rewriter: Rewriter, node: Node, dequantize: Node) -> Replacement:
    """With any other zero point, zeros would come out a little above or below 0, which only a quantization hides."""
    return _reading_bytes(rewriter, node, dequantize).output


@rule_for(op(QUANTIZE, moved(op(RESIZE, ...).node_named("resize"))))
def quantize_in_resizing(rewriter: Rewriter, node: Node, resize: Node, moves: tuple[Node, ...]) -> Replacement:
    if node["scale"] <= 0:
        return None
    if dequantize := resize["input"].produced_by(DEQUANTIZE):
        resize = _reading_bytes(rewriter, resize, dequantize)
    return redo_all(rewriter, moves, writing_bytes(rewriter, resize, node))


@rule_for(op(PERMUTE, op(RESIZE, ...).used_once().node_named("resize")))
def permute_before_enlarging(rewriter: Rewriter, node: Node, resize: Node) -> Replacement:
    """As at the end of a segmenter, where the small image is much cheaper to permute than the large one."""
    source, rows = resize["input"], resize["dim"]
    dims = [dim % source.rank for dim in node["dims"]]
    places = inverse(dims)
    grows = upper_bound(resize.output.shape[rows]) >= _LEAST_GROWTH_IN_PLANES * upper_bound(source.shape[rows])
    if not grows or places[rows + 1] != places[rows] + 1 or resize.output.dtype != DType.float32:
        return None
    return rebuild(rewriter, resize, node.output.tensor_type, input=arrange(rewriter, source, dims), dim=places[rows])


RULES = (fuse_resizing,)
FINISH = (resize_bytes, quantize_in_resizing, permute_before_enlarging)
