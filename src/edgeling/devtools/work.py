"""The multiply-accumulates that an instruction does and the bytes that it moves, from the shapes of its operands."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..ops import OPERATORS, Trait
from ..ops.shape_readers import READ_ONLY_SHAPE_OF_SELF
from .operands import Invocation, Operand, tensors_in

_PANEL = 16  # The columns that packed weights hold side by side; see docs/format.md.


@dataclass(frozen=True)
class Work:
    macs: int = 0
    on_integers: bool = False
    tensor_bytes: int = 0
    """Read or written, apart from constants."""
    constant_bytes: int = 0
    delegated: bool = False
    """It may run on another processor, whose limits are not known."""

    @property
    def bytes(self) -> int:
        return self.tensor_bytes + self.constant_bytes


def _product(first_factor: str) -> Callable[[Invocation], int]:
    """For operators that sum along the last dimension of this argument."""
    return lambda call: call.result.numel * call[first_factor].shape[-1]


def _convolution(call: Invocation) -> int:
    """Each element of the result, or if it is transposed of the input, meets the weights of one leading index."""
    met = call["input"] if call.arguments.get("transposed") else call.result
    return met.numel * math.prod(call["weight"].shape[1:])


def _mcu_convolution(call: Invocation, transposed: bool) -> int:
    """Each pixel of the result, or if it is transposed of the input, meets all of the weights."""
    return _positions(call["input"] if transposed else call.result) * call["weight"].numel


def _attention(call: Invocation) -> int:
    """Each query meets each key and each value. What a mask hides counts too."""
    query, key, value = call["query"], call["key"], call["value"]
    keys = key.shape[1 if call["tokens_first"][1] else 2]
    queries = call.result.numel // value.shape[-1]
    return queries * keys * (query.shape[-1] + value.shape[-1])


def _positions(tensor: Operand) -> int:
    """The pixels or rows of a tensor whose channels come last."""
    return math.prod(tensor.shape[:-1])


def _packed_layers(call: Invocation) -> int:
    """One layer with packed weights, or a chain of them in which a depthwise layer alone has a window."""
    weights = tensors_in(call.arguments.get("weights") or call["weight"])
    biases = tensors_in(call.arguments.get("biases") or call["bias"])
    sources = tensors_in(next(iter(call.arguments.values())))
    channels = sum(source.shape[-1] for source in sources)
    is_chain = len(weights) > 1
    taps = 1 if is_chain else math.prod(call.arguments.get("kernel", ()))
    positions = _positions(sources[0] if is_chain else call.result)
    macs = 0
    for weight, bias in zip(weights, biases, strict=True):
        if len(weight.shape) == 3:  # Depthwise: [panels][taps][16]
            depth, positions = weight.shape[1], _positions(call.result)
        else:
            groups, _, words, step = weight.shape
            # The first may be padded to whole words, and the second may count channels that the layer passes over.
            depth = min(words * step // _PANEL, taps * channels // groups)
        macs += positions * bias.numel * depth
        channels = bias.numel
    return macs


def _has_packed_weights(call: Invocation) -> bool:
    weights = tensors_in(call.arguments.get("weights") or call.arguments.get("weight"))
    biases = tensors_in(call.arguments.get("biases") or call.arguments.get("bias"))
    is_packed = all(len(weight.shape) in (3, 4) and weight.shape[-1] % _PANEL == 0 for weight in weights)
    return call.operator.startswith("edgeling::") and is_packed and len(weights) == len(biases) > 0


MACS: dict[str, Callable[[Invocation], int]] = {
    "aten::convolution.out": _convolution,
    "aten::mm.out": _product("self"),
    "aten::bmm.out": _product("self"),
    "aten::addmm.out": _product("mat1"),
    "aten::linear.out": _product("input"),
    "torchvision::deform_conv2d.builtin": _convolution,
    "edgeling::bmm_transposed.out": _product("self"),
    "edgeling::quantized_bmm.out": _product("self"),
    "edgeling::grouped_linear.out": _product("input"),
    "edgeling::quantized_grouped_linear.out": _product("input"),
    "edgeling::attention.out": _attention,
    "edgeling::rounded_attention.out": _attention,
    "edgeling::decoder_attention.out": _attention,
    "edgeling::expert_linear.out": _product("input"),
    "edgeling::recurrence.out": lambda call: call["input"].numel * call["state"].shape[-1],
    "edgeling::int8_linear.out": _product("input"),
    "edgeling::int8_matmul.out": _product("self"),
    "edgeling::float_matmul.out": _product("self"),
    "edgeling::int8_conv2d.out": lambda call: _mcu_convolution(call, transposed=False),
    "edgeling::int8_depthwise_conv2d.out": lambda call: _mcu_convolution(call, transposed=False),
    "edgeling::int8_transposed_conv2d.out": lambda call: _mcu_convolution(call, transposed=True),
    "edgeling::float_conv2d.out": lambda call: _mcu_convolution(call, call["transposed"]),
}
"""By the operator's name in a file. A layer with packed weights needs no entry."""


def _multiply_accumulates(call: Invocation) -> int:
    if not call.results or not call.result.numel:
        return 0
    if count := MACS.get(call.operator):
        return count(call)
    return _packed_layers(call) if _has_packed_weights(call) else 0


_PRIMITIVES = frozenset(operator.file_name for operator in OPERATORS.values() if Trait.PRIMITIVE in operator.traits)

# These read no more of their first argument than they write.
_SELECTIONS = frozenset(
    {"index", "index_select", "gather", "slice_copy", "select_copy", "narrow_copy", "diagonal_copy", "as_strided_copy"}
)
# When they work in place, these leave the rest of their first argument alone.
_UPDATES = frozenset({"index_put", "index_put_", "scatter", "scatter_add", "slice_scatter", "select_scatter"})


def _traffic(call: Invocation) -> list[tuple[Operand, int]]:
    """Each tensor that is read or written, and how many of its bytes."""
    if call.operator in _PRIMITIVES:
        return []
    name = call.operator.partition("::")[2].partition(".")[0]
    read = [(tensor, tensor.bytes) for tensor in call.inputs]
    written = [(tensor, tensor.bytes) for tensor in call.results]
    if not read or not written:
        return read + written
    first = call.inputs[0]
    if call.operator in READ_ONLY_SHAPE_OF_SELF or name == "copy_":
        del read[0]
    elif name in _SELECTIONS:
        read[0] = (first, min(first.bytes, call.result.bytes))
    elif "embedding" in name:
        read[0] = (first, min(first.bytes, call.result.numel * first.bytes // max(first.numel, 1)))
    elif name in _UPDATES and first.place == call.result.place:
        del read[0]
        written = [(call.result, read[-1][1])] if read else []
    return read + written


def work_of(call: Invocation) -> Work:
    traffic = _traffic(call)
    return Work(
        macs=_multiply_accumulates(call),
        on_integers=any(tensor.dtype in ("int8", "uint8") for tensor in call.inputs),
        tensor_bytes=sum(size for tensor, size in traffic if not tensor.is_constant),
        constant_bytes=sum(size for tensor, size in traffic if tensor.is_constant),
        delegated=not call.operator,
    )
