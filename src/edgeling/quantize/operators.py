"""What each operator of a captured graph means to the quantizer."""

import operator
import re
from collections.abc import Container, Iterator
from typing import Any

import torch
from torch.fx import Node

from ..frontend.fx_nodes import argument, operator_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


STATE = "edgeling_state"  # A key in a node's meta.
CONVOLUTIONS = _names("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution")
PRODUCTS = _names("matmul mm bmm")
CLAMPS = _names("relu relu6 hardtanh")
ACTIVATIONS = CLAMPS | _names("hardswish hardsigmoid silu sigmoid gelu tanh leaky_relu")
TABLES = (ACTIVATIONS - CLAMPS) | _names("elu mish")  # On integers, each is a lookup table.
CONCATS = _names("cat concat concatenate stack")
SPLITS = _names("split split_with_sizes chunk unbind")
AVERAGES = _names("avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d mean")
VALUE_KEEPING = CLAMPS | _names(
    "view _unsafe_view reshape flatten unflatten squeeze unsqueeze permute transpose t expand slice select clone alias "
    "contiguous detach max_pool1d max_pool2d upsample_nearest1d upsample_nearest2d pixel_shuffle pixel_unshuffle pad"
)
_METADATA_READERS = _names("sym_size sym_numel _assert_tensor_metadata")


def name_of(node: Node) -> str:
    """The ATen name without its overload, or ""."""
    return operator_name(node.target) if getattr(node.target, "namespace", None) == "aten" else ""


def is_float(value: Any) -> bool:
    return isinstance(value, Node) and getattr(value.meta.get("val"), "dtype", None) == torch.float32


def shape_of(node: Node) -> tuple[Any, ...]:
    """Sizes that can be compared without adding a guard to a dynamic one."""
    return tuple(size if isinstance(size, int) else str(size) for size in node.meta["val"].shape)


def is_frozen(value: Any) -> bool:
    """Whether this is a stored tensor that no call changes."""
    return isinstance(value, Node) and value.op == "get_attr" and not is_state(value)


def is_state(node: Node) -> bool:
    """Whether this is a stored tensor that some method of the model changes."""
    return STATE in node.meta


def is_layer(node: Node) -> bool:
    """A convolution or a linear layer with constant float32 weights."""
    if name_of(node) not in CONVOLUTIONS | {"linear"} or not is_float(node):
        return False
    weight = argument(node, "weight")
    return is_frozen(weight) and len(shape_of(weight)) > 1


def channel_axis(layer: Node) -> int:
    """Of the layer's input and of its result. The weights have two dimensions for channels, and these have one."""
    spatial_rank = len(shape_of(argument(layer, "weight"))) - 2
    return len(shape_of(layer)) - spatial_rank - 1


def is_transposed(layer: Node) -> bool:
    return "transpose" in name_of(layer) or bool(argument(layer, "transposed"))


def operands(node: Node) -> list[Node]:
    """The tensors that an operator computes on, without weights and sizes."""
    name = name_of(node)
    if node.target is operator.getitem:
        return operands(node.all_input_nodes[0])
    if name in CONCATS:
        return list(argument(node, "tensors"))
    if name in PRODUCTS | {"add", "mul", "sub"}:
        return [value for value in node.args[:2] if isinstance(value, Node)]
    return node.all_input_nodes[:1]


def reads_only_shape(node: Node) -> bool:
    """Whether it takes a tensor for its sizes and dtype alone."""
    name = name_of(node)
    return name in _METADATA_READERS or name.startswith("new_") or name.endswith("_like")


def consumers(node: Node) -> Iterator[Node]:
    """The users that read a tensor's values. Each part of a split counts as one."""
    for user in node.users:
        if name_of(user) in SPLITS:
            yield from user.users
        elif name_of(user) not in _METADATA_READERS:
            yield user


def sole_consumer(node: Node, among: Container[Node]) -> Node | None:
    """The tensor's only consumer, if that is one of these."""
    users = list(consumers(node))
    return users[0] if len(users) == 1 and users[0] in among else None


def keeps_values(node: Node) -> bool:
    """Whether each value of the result is zero or one of the operand's, so that one scale serves both."""
    if node.target is operator.getitem:
        return name_of(node.all_input_nodes[0]) in SPLITS
    name = name_of(node)
    if name == "pad":
        return not argument(node, "value")
    if name == "hardtanh":
        return argument(node, "min_val") <= 0 <= argument(node, "max_val")
    return name in VALUE_KEEPING


def is_activation(node: Node) -> bool:
    """One that a layer can apply to its result."""
    return name_of(node) in ACTIVATIONS and (name_of(node) != "hardtanh" or node.args[1:] == (0, 6))


def scopes(node: Node) -> list[tuple[str, str]]:
    """The path and the class name of each module around the node, outermost first."""
    return [(path, str(kind)) for path, kind in node.meta.get("nn_module_stack", {}).values()]


def layer_name(node: Node) -> str:
    """The module's path. A layer that is not a module of its own also gets its node's name."""
    around = scopes(node)
    path, kind = around[-1] if around else ("", "")
    if not path:
        return node.name
    class_name = kind.rpartition(".")[2]
    return path if re.search("Conv|Linear|Embedding$", class_name) else f"{path}:{node.name}"
