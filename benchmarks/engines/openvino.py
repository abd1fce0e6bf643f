"""OpenVINO, with NNCF for int8."""

from pathlib import Path

import numpy as np

from benchmarks.engines import Run
from benchmarks.suite import Case

LIBRARY = "openvino"


def variants(case: Case, precision: str) -> list[str]:
    return [precision]


def convert(case: Case, variant: str, folder: Path) -> None:
    import openvino

    module, example, calibration = case.tensors()
    model = openvino.convert_model(module, example_input=example, input=[list(x.shape) for x in example])
    if variant == "int8":
        import nncf

        samples = nncf.Dataset([[x.numpy() for x in sample] for sample in calibration])
        kind = nncf.ModelType.TRANSFORMER if case.source.transformer else None
        model = nncf.quantize(model, samples, subset_size=len(calibration), model_type=kind)
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)


def load(folder: Path, threads: int, inputs: list[np.ndarray]) -> Run:
    import openvino

    # Without the precision hint, it computes in bfloat16 where the CPU can.
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(folder / "model.xml", "CPU", config).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
