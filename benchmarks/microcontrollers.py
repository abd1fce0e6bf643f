"""The figures of docs/microcontrollers.md: `python -m benchmarks.microcontrollers`. They are counts, and never vary."""

import os
from unittest import mock

import numpy as np
import torch

import edgeling
from edgeling.devices import Call, Setup, find_device
from edgeling.devtools.recording import multiply_adds

from .tiny_models import FACTORIES

RUNS = (("xtensa", "qemu-xtensa", ""), ("cortex-m", "qemu-cortex-m55", "generic"), ("cortex-m", "qemu-cortex-m55", ""))


def main() -> None:
    print("| Model | MACs | Xtensa | Cortex-M55, plain | Cortex-M55, Helium | Flash | RAM |\n|" + " --- |" * 7)
    for factory in FACTORIES:
        model, (example,) = factory()
        torch.manual_seed(0)
        samples = [(torch.randn_like(example),) for _ in range(8)]
        programs = {
            target: edgeling.export(model, example, target, quantize="int8", calibration=samples)
            for target in ("xtensa", "cortex-m")
        }
        macs = sum(map(multiply_adds, programs["xtensa"].captured["forward"].nodes))
        calls, cells = [Call([x.numpy()]) for (x,) in samples[:3]], []
        for target, device, instruction_set in RUNS:
            buffer = programs[target].buffer
            with (
                mock.patch.dict(os.environ, EDGELING_MAX_ISA=instruction_set),
                find_device(device).open(buffer, Setup()) as session,
            ):
                found, outputs = session.measure(calls[0]), list(session.run(calls))
            host = edgeling.load(buffer)
            for call, (output,) in zip(calls, outputs, strict=True):
                np.testing.assert_array_equal(output, host(*call.inputs))
            cells.append(f"{found.first_run:,} ({found.first_run / macs:.2f})")
        sizes = (f"{found.memory[name]:,}" for name in ("flash_bytes", "peak_bytes"))
        print("|", " | ".join((factory.__name__, f"{macs:,}", *cells, *sizes)), "|", flush=True)


if __name__ == "__main__":
    main()
