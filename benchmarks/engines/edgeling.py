from pathlib import Path

import numpy as np

from benchmarks.engines import Run
from benchmarks.suite import Case

LIBRARY = "edgeling"


def variants(case: Case, precision: str) -> list[str]:
    return [precision]


def convert(case: Case, variant: str, folder: Path) -> None:
    import edgeling

    module, example, calibration = case.tensors()
    if variant == "fp32":
        program = edgeling.export(module, example)
    else:
        program = edgeling.export(module, example, quantize=variant, calibration=calibration)
    program.save(folder / "model.pte")


def load(folder: Path, threads: int, inputs: list[np.ndarray]) -> Run:
    import edgeling

    model = edgeling.load(folder / "model.pte", threads=threads)
    return lambda: model(*inputs)
