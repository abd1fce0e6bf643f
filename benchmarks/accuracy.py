"""int8 accuracy beside ExecuTorch's: both are calibrated on one folder, and scored against float on another.

With --sentences, the cosine between int8 and float sentence embeddings of a text encoder.
"""

import argparse
import dataclasses
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

import edgeling
from benchmarks.engines import OURS, executorch
from benchmarks.latency_report import TITLES
from benchmarks.method import command_line, publish, sqnr, table
from benchmarks.suite import SENTENCES
from edgeling.models.image_folder import ImageFolder
from edgeling.models.images import IMAGE_SUFFIXES, find_files
from edgeling.models.sources import Options, Source, load_source
from edgeling.quantize import convert, prepare
from edgeling.quantize.recipe import resolve

Run = Callable[..., Any]


def ours(source: Source, samples: list[Any], options: argparse.Namespace) -> Run:
    example = source.example_inputs()
    if options.in_pytorch:
        prepared = prepare(source.model, example, options.recipe)
        for sample in samples:
            prepared(*sample)
        return convert(prepared)
    program = edgeling.export(source.model, example, quantize=options.recipe, calibration=samples)
    return edgeling.load(program.buffer, threads=1)


def theirs(source: Source, samples: list[Any], _: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pte").write_bytes(executorch.compile_module(source.model, samples[0], "int8", samples))
        pixels = samples[0][0].clone()
        run = executorch.load(Path(folder), 1, [pixels.numpy()])

    def call(image: torch.Tensor) -> torch.Tensor:
        pixels.copy_(image)
        return torch.from_numpy(run())

    return call


def first_output(run: Run, *inputs: torch.Tensor) -> np.ndarray:
    return pytree.tree_leaves(dict(result) if isinstance(result := run(*inputs), dict) else result)[0].numpy()


def classifier_rows(model: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    source = load_source(model, Options(max_batch=1))
    steps, labels = source.classifier.preprocessing, source.classifier.labels
    assert steps, f"{model} has no preprocessing"
    samples = [(torch.from_numpy(steps(path))[None],) for path in find_files(options.calibration, IMAGE_SUFFIXES)]
    runs: dict[str, Run] = {"float": source.module()}
    runs |= {
        TITLES[name]: {OURS: ours, "executorch": theirs}[name](source, samples, options) for name in options.engines
    }
    images = list(
        ImageFolder.open(options.val, len(labels), options.classes, source.classifier.class_lines(len(labels)))
    )
    outputs: dict[str, list[np.ndarray]] = {name: [] for name in runs}
    for path, _ in images:
        pixels = torch.from_numpy(steps(path))[None]
        for name, run in runs.items():
            outputs[name].append(first_output(run, pixels)[0])
    truth, logits = np.array([label for _, label in images]), {name: np.stack(rows) for name, rows in outputs.items()}
    return [
        {
            "Model": model,
            "Engine": name,
            "Top-1": f"{100 * np.mean(scores.argmax(1) == truth):.1f}",
            "Same top-1 as float": f"{np.mean(scores.argmax(1) == logits['float'].argmax(1)):.1%}",
            "Logit SQNR": "" if name == "float" else f"{sqnr(logits['float'], scores):.1f} dB",
        }
        for name, scores in logits.items()
    ]


def encoder_rows(model: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    """Half of the sentences calibrate, and the other half are scored. An embedding is the mean over the tokens."""
    from transformers import AutoTokenizer

    source, tokenizer = load_source(model, Options()), AutoTokenizer.from_pretrained(model.removeprefix("hf:"))
    encoded = [tokenizer(text, return_tensors="pt") for text in options.sentences.read_text().splitlines()]
    samples = [tuple(tokens[name] for name in source.kwargs) for tokens in encoded]
    recipe = options.recipe
    if options.float_tables:
        recipe = dataclasses.replace(resolve(recipe), operators={"embedding": None})
    program = edgeling.export(source.model, source.example_inputs(), quantize=recipe, calibration=samples[::2])
    run, cosines = edgeling.load(program.buffer, threads=1), []
    for sample in samples[1::2]:
        expected = source.module()(**dict(zip(source.kwargs, sample, strict=True)))[0][0].mean(0).numpy()
        actual = first_output(run, *sample)[0].mean(0)
        cosines.append(expected @ actual / np.linalg.norm(expected) / np.linalg.norm(actual))
    row = {"Model": model, "Recipe": options.recipe, "Sentences": str(len(cosines))}
    row["File"] = f"{len(program.buffer) / 1e6:.1f} MB"
    return [row | {"Mean cosine": f"{np.mean(cosines):.4f}", "Least cosine": f"{min(cosines):.4f}"}]


@torch.no_grad()
def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="as for `edgeling export`")
    parser.add_argument("--calibration", type=Path, help="a folder of images")
    parser.add_argument("--val", type=Path, help="one subfolder of images per class")
    parser.add_argument("--classes", type=Path, help="as for `edgeling eval`")
    parser.add_argument("--sentences", type=Path, nargs="?", const=SENTENCES, help="one a line; there is a default")
    parser.add_argument("--recipe", default="int8", help="ours")
    parser.add_argument("--float-tables", action="store_true", help="with --sentences, keep embedding tables in float")
    parser.add_argument("--engines", nargs="+", default=[OURS, "executorch"], choices=[OURS, "executorch"])
    parser.add_argument("--in-pytorch", action="store_true", help="run our converted graph in PyTorch, not the runtime")
    options = parser.parse_args()
    if not options.sentences and not (options.calibration and options.val):
        parser.error("give --calibration and --val, or --sentences")

    rows = []
    for model in options.models:
        print(f"measuring {model}", file=sys.stderr, flush=True)
        rows += (encoder_rows if options.sentences else classifier_rows)(model, options)
    publish(options.output, "accuracy", rows, table(list(rows[0]), [list(row.values()) for row in rows]))


if __name__ == "__main__":
    main()
