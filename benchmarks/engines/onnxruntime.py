"""ONNX Runtime. Transformers also go through its offline optimizer, which fuses attention."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.engines import Run
from benchmarks.suite import Case

LIBRARY = "onnxruntime"


def variants(case: Case, precision: str) -> list[str]:
    if not case.source.transformer:
        return [precision]
    return ["fp32", "fp32-fused"] if precision == "fp32" else ["int8", "int8-dynamic", "int8-dynamic-fused"]


def convert(case: Case, variant: str, folder: Path) -> None:
    import onnx
    import torch
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    module, example, calibration = case.tensors()
    path = str(folder / "model.onnx")
    names = [f"input{i}" for i in range(len(example))]
    # The TorchScript exporter writes the patterns that the optimizer looks for.
    torch.onnx.export(module, example, path, input_names=names, opset_version=17, dynamo=False)
    if variant.endswith("fused"):
        optimizer.optimize_model(path, "bert" if case.source.text else "vit", opt_level=0).save_model_to_file(path)
    if variant.startswith("int8-dynamic"):
        quantization.quantize_dynamic(
            path,
            path,
            op_types_to_quantize=["MatMul", "Attention"],
            per_channel=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    elif variant == "int8":
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        feeds = ({name: x.numpy() for name, x in zip(names, sample, strict=True)} for sample in calibration)
        quantization.quantize_static(
            path,
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["MatMul", "Gemm", "Conv"] if case.source.transformer else None,
        )


def load(folder: Path, threads: int, inputs: list[np.ndarray]) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    feed = {f"input{i}": x for i, x in enumerate(inputs)}
    return lambda: session.run(None, feed)[0]
