"""ExecuTorch with its XNNPACK delegate."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import Run
from benchmarks.suite import Case

LIBRARY = "executorch.extension.pybindings.portable_lib"


def variants(case: Case, precision: str) -> list[str]:
    return ["int8", "int8-dynamic"] if precision == "int8" and case.source.transformer else [precision]


def compile_module(module: Any, example: tuple[Any, ...], variant: str, calibration: Iterable[Any] = ()) -> bytes:
    import torch

    exported = torch.export.export(module, example)
    if variant.startswith("int8"):
        exported = torch.export.export(quantize(exported.module(), example, variant, calibration), example)
    return lower(exported, delegated=variant != "undelegated")


def lower(exported: Any, delegated: bool = True) -> bytes:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    partitioners = [XnnpackPartitioner()] if delegated else []
    return to_edge_transform_and_lower(exported, partitioner=partitioners).to_executorch().buffer


def quantize(module: Any, example: tuple[Any, ...], variant: str, calibration: Iterable[Any]) -> Any:
    import torch
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=variant == "int8-dynamic")
    quantizer = xnnpack.XNNPACKQuantizer()
    if not all(x.is_floating_point() for x in example):
        # With a global configuration, it turns integer arithmetic into float and breaks the model.
        quantizer.set_operator_type(torch.ops.aten.linear.default, config)
        quantizer.transform_for_annotation = lambda model: model
    else:
        quantizer.set_global(config)
    prepared = prepare_pt2e(module, quantizer)
    with torch.no_grad():
        for sample in calibration:
            prepared(*sample)
    return convert_pt2e(prepared)


def convert(case: Case, variant: str, folder: Path) -> None:
    module, example, calibration = case.tensors()
    (folder / "model.pte").write_bytes(compile_module(module, example, variant, calibration))


def load(folder: Path, threads: int, inputs: list[np.ndarray]) -> Run:
    import torch
    from executorch.extension.pybindings import portable_lib

    # The pool is global, and loaded models point to it: replace it only between rounds.
    if portable_lib._threadpool_get_thread_count() != threads:
        portable_lib._unsafe_reset_threadpool(threads)
    model = portable_lib._load_for_executorch(str(folder / "model.pte"))
    tensors = [torch.from_numpy(x) for x in inputs]
    return lambda: model.forward(tensors)[0].numpy()
