"""Runs a command's model in eager PyTorch, on a program's flat inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ..models.sources import Source
from ..runtime import Method
from .compare import LEAST_QUANTIZED_SQNR, Agreement, compare, least_sqnr


def to_torch(values: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    """Copies, with the floating-point types of the model's own inputs."""
    copies = []
    for value, example in zip(values, like, strict=True):
        if isinstance(value, np.ndarray):
            value = torch.from_numpy(value.astype(value.dtype.newbyteorder("=")))
        if isinstance(value, torch.Tensor):
            both_float = value.is_floating_point() and isinstance(example, torch.Tensor) and example.is_floating_point()
            value = value.detach().to(example.dtype if both_float else value.dtype, copy=True)
        copies.append(value)
    return copies


def check(
    source: Source, method: Method, names: list[str], samples: list[list[Any]], quantized: bool
) -> list[Agreement]:
    """Runs both on the samples in turn. `quantized` tells that the program is, though the source may not be."""
    module, example = source.module(), source.example()
    expected, actual = [], []
    for sample in samples:
        actual.append([_to_numpy(value) for value in method.run_flat(to_torch(sample, example))])
        args, kwargs = source.arguments(to_torch(sample, example))
        with torch.no_grad():
            expected.append([_to_numpy(value) for value in pytree.tree_leaves(module(*args, **kwargs))])
    dtypes = [port.dtype for port in (*method.inputs, *method.outputs)]
    dtypes += [str(parameter.dtype).removeprefix("torch.") for parameter in module.parameters()]
    quantized = quantized or _is_quantized(module)
    required = LEAST_QUANTIZED_SQNR if quantized else least_sqnr(dtypes)
    columns = zip(names, zip(*expected, strict=True), zip(*actual, strict=True), strict=True)
    return [compare(name, want, have, required, not quantized) for name, want, have in columns]


def _is_quantized(model: torch.nn.Module) -> bool:
    graphs = [module.graph for module in model.modules() if isinstance(module, torch.fx.GraphModule)]
    return any(getattr(node.target, "namespace", "") == "quantized_decomposed" for g in graphs for node in g.nodes)


def _to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True).copy()
