"""What a file's metadata and the log say about a method's quantization."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from torch.export import ExportedProgram

from ..frontend import trees
from ..frontend.recapture import has_example

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    sqnr: dict[str, float]
    """Each floating-point output's decibels against the float model."""

    static_layers: int
    dynamic_layers: int

    float_layers: list[str]
    """The layers that stay in float, though the recipe covers their kind."""

    worst_layers: dict[str, float]
    """Where an output is poor: the most harmful layers, with the SQNR when each alone is quantized."""

    measured_on: str
    """What ran to give `sqnr`, and on which inputs. It is never the program on its target."""

    unreached_layers: list[str] = field(default_factory=list)
    """Those of `float_layers` to which calibration gave no values, or only zeros."""

    control_flow_layers: list[str] = field(default_factory=list)
    """Those of `float_layers` that lie inside `torch.cond` or a loop."""

    tables: list[str] = field(default_factory=list)
    """The embeddings whose tables are stored as int8."""

    def log(self, layer_count: int) -> None:
        quantized = self.static_layers + self.dynamic_layers
        figures = f"{listed(self.sqnr)}, measured on {self.measured_on}" if self.sqnr else "not measured"
        tables = f", and the table of {', '.join(self.tables)}" if self.tables else ""
        log.info(f"Quantized {quantized} of {layer_count} layers{tables}. SQNR against float: {figures}")


def measured_on(exported: ExportedProgram, sample_count: int) -> str:
    """Without calibration samples, the example inputs serve."""
    if sample_count > 1:
        inputs = f"the first {sample_count} calibration samples"
    elif sample_count == 1:
        inputs = "the first calibration sample"
    else:
        inputs = "the example inputs" if has_example(exported) else "inputs of zeros"
    return f"the quantized graph with PyTorch's kernels, not the target's, for {inputs}"


def listed(decibels: Mapping[str, float]) -> str:
    return ", ".join(f"{value:.1f} dB for {name}" for name, value in decibels.items())


def output_names(exported: ExportedProgram) -> list[str]:
    spec = exported.call_spec.out_spec
    return [f"output{path}" for path in trees.leaf_paths(spec.unflatten([0] * spec.num_leaves))]
