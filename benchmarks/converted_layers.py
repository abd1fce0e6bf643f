"""Static int8 networks, layer by layer: a converted file beside ExecuTorch's runtime.

In a whole network, one value that rounds the other way changes every later rounding, which would hide a small fault.
So each quantized tensor becomes an output, and whatever read it reads an input of its own in its place.
"""

import functools
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn

import edgeling
from benchmarks.conversion import ensure_model, isolated
from benchmarks.engines import executorch
from benchmarks.method import command_line, publish, table
from benchmarks.suite import FIRST_SIX, Case

_QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"


@dataclass(frozen=True)
class Result:
    model: str
    tensors: int
    most_levels: int
    """The largest difference of any element."""
    share: float
    """Of all elements, those that differ."""
    worst_share: float
    """The same, in the tensor where it is largest."""


class _Cutter(fx.Interpreter):
    """It notes each quantized tensor, and goes on with the next of `replacements` if there are any."""

    def __init__(self, quantized: fx.GraphModule, replacements: tuple[Tensor, ...] = ()) -> None:
        super().__init__(quantized)
        self.replacements = iter(replacements)
        self.rounded: list[Tensor] = []
        self.scales: list[float] = []

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = super().call_function(target, args, kwargs)
        if str(target) != _QUANTIZE:
            return result
        _, *grid = args
        self.rounded.append(torch.ops.quantized_decomposed.dequantize_per_tensor(result, *grid))
        self.scales.append(grid[0])
        replacement = next(self.replacements, None)
        return result if replacement is None else target(replacement, *grid)


class _SeparateLayers(nn.Module):
    def __init__(self, quantized: fx.GraphModule, input_count: int) -> None:
        super().__init__()
        self.quantized, self.input_count = quantized, input_count

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        cutter = _Cutter(self.quantized, inputs[self.input_count :])
        cutter.run(*inputs[: self.input_count])
        return cutter.rounded


def write_stock_file(case: Case, folder: Path) -> None:
    module, example, calibration = case.tensors()
    quantized = executorch.quantize(torch.export.export(module, example).module(), example, "int8", calibration)
    whole = _Cutter(quantized)
    with torch.no_grad():
        whole.run(*example)
    inputs = (*example, *(tensor.contiguous() for tensor in whole.rounded))
    torch.save((inputs, whole.scales), folder / "inputs.pt")
    separate = torch.export.export(_SeparateLayers(quantized, len(example)), inputs)
    (folder / "model.pte").write_bytes(executorch.lower(separate))


def compare(case: Case, folder: Path) -> Result:
    from executorch.extension.pybindings import portable_lib

    inputs, scales = torch.load(folder / "inputs.pt")
    stock = portable_lib._load_for_executorch(str(folder / "model.pte"))
    converted = edgeling.load(edgeling.export(edgeling.from_executorch(folder / "model.pte")).buffer)
    pairs = zip(stock.forward(inputs), converted(*inputs), scales, strict=True)
    levels = [((theirs - ours).abs() / scale).round() for theirs, ours, scale in pairs]
    return Result(
        case.name,
        tensors=len(levels),
        most_levels=max(int(each.max()) for each in levels),
        share=sum(int(each.count_nonzero()) for each in levels) / sum(each.numel() for each in levels),
        worst_share=max(int(each.count_nonzero()) / each.numel() for each in levels),
    )


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--models", nargs="+", default=list(FIRST_SIX), help="of the suite, or any timm name")
    options = parser.parse_args()

    results = []
    for case in (Case(name, options.cache) for name in options.models):
        ensure_model(case)
        folder = case.folder / "executorch-int8-layers"
        folder.mkdir(exist_ok=True)
        write = functools.partial(write_stock_file, case, folder)
        if not (folder / "model.pte").exists() and (failure := isolated(write, folder / "export.log")):
            print(f"ExecuTorch cannot export {case.name}: {failure}", file=sys.stderr)
            continue
        results.append(compare(case, folder))
        print(results[-1], file=sys.stderr, flush=True)

    header = ["Model", "Tensors", "Largest difference, in levels", "Elements that differ", "In the worst tensor"]
    rows = [[r.model, str(r.tensors), str(r.most_levels), f"{r.share:.4%}", f"{r.worst_share:.2%}"] for r in results]
    publish(options.output, "converted_layers", list(map(asdict, results)), table(header, rows))
    if any(result.most_levels > 1 for result in results):
        sys.exit("a layer differs from ExecuTorch's by more than one level")


if __name__ == "__main__":
    main()
