"""Computing at export what does not depend on the inputs."""

import functools

import torch

from ..frontend.evaluate import run_node
from ..ir import Node, Replacement, Rewriter, Symbolic, TensorType, Value, constant, rule
from ..ir.graph import leaves
from ..ir.operators import torch_overload

PYTORCH_NAMESPACES = ("aten", "prims", "quantized_decomposed")

_SMALL_BYTES = 128 * 1024  # A result up to this size is stored however small its arguments are.
_GROWTH = 2  # enough for a cast from 16 to 32 bits


@functools.cache
def _is_random(name: str) -> bool:
    return torch.Tag.nondeterministic_seeded in torch_overload(name).tags


def is_pure(node: Node) -> bool:
    """Whether equal arguments are known to give equal results. A user's own operator is not."""
    namespace = node.operator.name.partition(".")[0]
    if namespace in ("edgeling", "quantized_decomposed"):  # PyTorch itself does not know all of the latter.
        return True
    if namespace not in PYTORCH_NAMESPACES or not node.operator.file_name:
        return False
    # Attention and recurrent layers count as random for the sake of their dropout alone.
    dropout = node.arguments.get("dropout_p", node.arguments.get("dropout"))
    return not _is_random(node.operator.name) or dropout == 0


def _is_known(argument: object) -> bool:
    return argument.data is not None if isinstance(argument, Value) else not isinstance(argument, Symbolic)


def _is_static_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.is_static


def compute(node: Node) -> list[Value] | None:
    """The node's results as constants, if all of its arguments are."""
    known = all(map(_is_known, leaves(tuple(node.arguments.values()))))
    static = all(map(_is_static_tensor, node.outputs))
    if not (known and static and node.outputs and is_pure(node)):
        return None
    try:
        results = run_node(node, lambda item: item.data if isinstance(item, Value) else item)
    except (RuntimeError, IndexError):  # it is left to fail if it ever runs: it may be in a branch
        return None
    name = next((value.name for value in node.inputs if value.name), "")
    constants = [constant(result, name) for result in results]
    for new, old in zip(constants, node.outputs, strict=True):
        new.quantization = old.quantization
    return constants


@rule()
def fold_constants(rewriter: Rewriter, node: Node) -> Replacement:
    """A result that is much larger than its arguments is left to run time, and quantized weights stay quantized."""
    if any(value.data is None for value in node.inputs) or "dequantize" in node.operator.name:
        return None
    if node.operator.name.startswith("edgeling."):
        return None
    argument_bytes = sum(value.tensor_type.max_bytes for value in set(node.inputs))
    result_bytes = sum(output.tensor_type.max_bytes for output in node.outputs if _is_static_tensor(output))
    return compute(node) if result_bytes <= max(_SMALL_BYTES, _GROWTH * argument_bytes) else None
