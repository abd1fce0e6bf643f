"""Gives each layer plain constant weights with all that can be folded into them, before they are observed.

The graph shares its tensors with the user's module, so a changed tensor is always stored under a new name.
"""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from .operators import (
    ACTIVATIONS,
    CONVOLUTIONS,
    argument,
    consumers,
    is_float,
    is_frozen,
    is_layer,
    is_transposed,
    name_of,
    shape_of,
)

aten = torch.ops.aten


@torch.no_grad()
def fold(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        name = name_of(node)
        if name in ("clone", "dropout"):
            _skip_copy(module, node)
        elif name in ("matmul", "mm", "addmm") and is_float(node):
            _make_linear(module, node)
        elif name in CONVOLUTIONS | {"linear"}:
            _freeze_parameters(module, node)
        elif name == "_native_batch_norm_legit_no_training":
            _fold_batch_norm(module, node)
        elif name in ("mul", "add") and is_float(node):
            _fold_channel_constant(module, node)
    drop_unused(module)


def drop_unused(module: GraphModule) -> None:
    module.graph.eliminate_dead_code()
    used = {node.target for node in module.graph.find_nodes(op="get_attr")}
    for name, _ in [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]:
        if name not in used:
            owner, _, attribute = name.rpartition(".")
            delattr(module.get_submodule(owner), attribute)
    module.recompile()


def constant(module: GraphModule, value: Any) -> Any:
    """The value of a node that depends on frozen tensors alone. Raises LookupError for any other node."""

    def evaluate(node: Node) -> Any:
        if is_frozen(node):
            return operator.attrgetter(str(node.target))(module)
        pure = node.target is operator.getitem or (
            isinstance(node.target, torch._ops.OpOverload) and not node.is_impure()
        )
        if not pure or not visits.pop():
            raise LookupError(node.name)
        return node.target(*map_arg(node.args, evaluate), **map_arg(node.kwargs, evaluate))  # type: ignore[operator]

    # A weight is a few operators from its parameters. The bound stops the walk from following an activation.
    visits = [False] + [True] * 64
    return map_arg(value, evaluate)


def store(module: GraphModule, tensor: torch.Tensor, user: Node, role: str) -> Node:
    """A new constant, placed before its user."""
    name = f"{user.name}_{role}"
    while hasattr(module, name):
        name += "_"
    module.register_buffer(name, tensor.detach().contiguous())
    with module.graph.inserting_before(user):
        node = module.graph.get_attr(name)
    node.meta["val"] = module.meta["fake_mode"].from_tensor(getattr(module, name), static_shapes=True)
    return node


def _call(module: GraphModule, target: Any, args: tuple[Any, ...], like: Node) -> Node:
    with module.graph.inserting_before(like):
        node = module.graph.call_function(target, args)
    node.meta = dict(like.meta)
    return node


def _skip_copy(module: GraphModule, node: Node) -> None:
    """An inactive dropout would stand between a layer and what it can fuse."""
    source = node.all_input_nodes[0]
    is_fresh = is_layer(source) or name_of(source) in ACTIVATIONS | {"add"}
    if is_fresh and len(source.users) == 1 and not node.kwargs and not argument(node, "train"):
        node.replace_all_uses_with(source)
        module.graph.erase_node(node)


def _make_linear(module: GraphModule, node: Node) -> None:
    """`x @ weight`, as GPT-2 and hand-written layers have it."""
    bias, (x, weight) = node.args[0] if name_of(node) == "addmm" else None, node.args[-2:]
    try:
        matrix, offset = constant(module, (weight, bias))
    except LookupError:
        return
    if matrix.dim() == 2 and not node.kwargs and (offset is None or offset.shape == matrix.shape[1:]):
        linear = _call(module, aten.linear.default, (x, store(module, matrix.t(), node, "weight"), bias), node)
        node.replace_all_uses_with(linear)
        _freeze_parameters(module, linear)


def _freeze_parameters(module: GraphModule, layer: Node) -> None:
    """Computes weights that are normalized, sliced or summed in `forward`, and gives shared ones a node per layer."""
    for index, role in ((1, "weight"), (2, "bias")):
        value = argument(layer, role)
        if value is not None and (not is_frozen(value) or len(value.users) > 1):
            try:
                layer.update_arg(index, store(module, constant(module, value), layer, role))
            except LookupError:
                continue


def _fold_batch_norm(module: GraphModule, norm: Node) -> None:
    x: Any = norm.args[0]
    try:
        gamma, beta, mean, variance = constant(module, norm.args[1:5])
    except LookupError:
        return
    inverse = torch.rsqrt(variance + argument(norm, "eps"))
    gamma = torch.ones_like(mean) if gamma is None else gamma
    beta = torch.zeros_like(mean) if beta is None else beta
    for result in [user for user in norm.users if user.args[1] == 0]:
        if _can_absorb(x) and channel_axis(x) == 1:
            # In the order of PyTorch's own folding, so that the weights have the same bits.
            _rescale(module, x, gamma * inverse, (_bias(module, x) - mean) * inverse * gamma + beta)
            result.replace_all_uses_with(x)
        elif x.meta["val"].dtype == mean.dtype:
            # Left in the graph, it would be folded by torchao, even into a layer that has other users.
            shape = (-1,) + (1,) * (len(shape_of(x)) - 2)
            scale, shift = (gamma * inverse).view(shape), (beta - mean * gamma * inverse).view(shape)
            scaled = _call(module, aten.mul.Tensor, (x, store(module, scale, result, "scale")), result)
            shifted = _call(module, aten.add.Tensor, (scaled, store(module, shift, result, "shift")), result)
            result.replace_all_uses_with(shifted)
        else:
            return
        module.graph.erase_node(result)
    if not norm.users:
        module.graph.erase_node(norm)


def _fold_channel_constant(module: GraphModule, node: Node) -> None:
    """A layer scale, or a bias that is added apart."""
    layer: Any
    for layer, other in (node.args[:2], node.args[1::-1]):
        if not _can_absorb(layer) or node.kwargs or shape_of(node) != shape_of(layer):
            continue
        try:
            value = torch.as_tensor(constant(module, other), dtype=torch.float32)
        except LookupError:
            continue
        trailing = len(shape_of(layer)) - channel_axis(layer)
        if value.numel() > 1 and (value.dim() < trailing or value.shape[-trailing] != value.numel()):
            continue
        if value.isfinite().all():
            bias = _bias(module, layer)
            value = value.flatten().expand_as(bias)
            scale, bias = (value, bias * value) if name_of(node) == "mul" else (torch.ones_like(bias), bias + value)
            _rescale(module, layer, scale, bias)
            node.replace_all_uses_with(layer)
            module.graph.erase_node(node)
            return


def _can_absorb(layer: Any) -> bool:
    if not isinstance(layer, Node) or not is_layer(layer) or len(list(consumers(layer))) != 1:
        return False
    bias = argument(layer, "bias")
    return bias is None or is_frozen(bias)


def channel_axis(layer: Node) -> int:
    """Of the layer's input and of its result."""
    return len(shape_of(layer)) - (len(shape_of(argument(layer, "weight"))) - 1)


def _bias(module: GraphModule, layer: Node) -> torch.Tensor:
    bias = constant(module, argument(layer, "bias"))
    return torch.zeros(shape_of(layer)[channel_axis(layer)]) if bias is None else bias


def _rescale(module: GraphModule, layer: Node, scale: torch.Tensor, bias: torch.Tensor) -> None:
    weight = constant(module, layer.args[1])
    if is_transposed(layer):  # [inputs, outputs per group, ...]
        groups = argument(layer, "groups")
        scale = scale.view(groups, -1).repeat_interleave(len(weight) // groups, 0)
    weight = weight * scale.view(*scale.shape, *(1,) * (weight.dim() - scale.dim()))
    parameters = store(module, weight, layer, "weight"), store(module, bias, layer, "bias")
    layer.args = (layer.args[0], *parameters, *layer.args[3:])
