"""Joining packed layers into blocks that run a few lines at a time."""

from ...ir import Node, Replacement, Rewriter, Value, rule
from .layer import Window

_KINDS = ("edgeling.{}.default", "edgeling.quantized_{}.default")
_LINEAR, _CONVOLUTION = ([kind.format(name) for kind in _KINDS] for name in ("linear", "conv2d"))

# On smaller images threads would repeat too many lines, and larger weights would not stay in the cache.
_LEAST_PIXELS, _MOST_WEIGHT_BYTES = 128, 256 << 10


def _feeding(rewriter: Rewriter, value: Value, names: list[str]) -> Node | None:
    node = value.produced_by(*names) if rewriter.has_one_use(value) else None
    return node if node and node["residual"] is None and node["input"].dtype == value.dtype else None


@rule(*_LINEAR)
def join_inverted_residual(rewriter: Rewriter, last: Node) -> Replacement:
    middle = _feeding(rewriter, last["input"], _CONVOLUTION)
    first = middle and _feeding(rewriter, middle["input"], _LINEAR)
    if not middle or not first or middle["weight"].rank != 3 or middle.output.shape[3] != middle["groups"]:
        return None
    layers, (_, height, width, _) = (first, middle, last), first.output.tensor_type.max_shape
    if height * width < _LEAST_PIXELS or sum(layer["weight"].type.max_bytes for layer in layers) > _MOST_WEIGHT_BYTES:
        return None
    integers = layers if "scales" in last.arguments else ()
    if any(layer["input"].shape[3] % 4 or layer.arguments.get("rows") for layer in integers):
        return None
    return rewriter.call(
        "edgeling.inverted_residual.default",
        last.output.type,
        first["input"],
        last["residual"],
        *(middle[name] for name in vars(Window())),
        *([layer[name] for layer in layers] for name in ("weight", "bias", "activation")),
        [parameter for layer in layers for parameter in layer["parameters"]],
        *([layer[name] for layer in integers] for name in ("scales", "weight_sums", "zero_point")),
    )


RULES = (join_inverted_residual,)
