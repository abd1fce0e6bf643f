"""`edgeling export`"""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import edgeling

from .. import devtools
from ..devtools.compare import Agreement
from ..devtools.debug_record import SUFFIX
from ..devtools.precision import precision_of
from ..devtools.summary import Summary, summarize
from ..errors import InputError
from ..format import read_program
from ..models.arrays import InputReader
from ..models.calibration import calibration_files, first_calls, read_samples
from .console import CHECK_FAILED, log, progress, reporting, size
from .options import MODEL_HELP, Json, Threads, check_output

if TYPE_CHECKING:
    from ..models.sources import Source

_BUNDLED_SAMPLES = 4


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def _value(metavar: str, text: str, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **settings)


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The .pte file to write.")],
    target: Annotated[str, _value("NAME", "cpu, apple, or portable for a file that ExecuTorch runs too.")] = "cpu",
    quantize: Annotated[str | None, _value("RECIPE", "int8, or int8-dynamic, which needs no calibration.")] = None,
    calibration: Annotated[Path | None, _value("DIR", "Images, or one .npy or .npz per sample.")] = None,
    min_sqnr: Annotated[float | None, _value("DB", "Keep sensitive layers in float to reach this SQNR.")] = None,
    check: Annotated[bool, _flag("--check", "Compare with eager PyTorch, and write only if it matches.")] = False,
    check_input: Annotated[list[Path] | None, _value("FILE", "Check on this input. May be repeated.")] = None,
    bundle: Annotated[bool, _flag("--bundle", "Also write a .bpte with test cases, for verify.")] = False,
    record: Annotated[bool, _flag("--record", "Also write a debug record, for profile.")] = False,
    no_pretrained: Annotated[bool, _flag("--no-pretrained", "Use seeded random weights.")] = False,
    reparameterize: Annotated[bool, _flag("--reparameterize", "Merge training branches, as in FastViT.")] = False,
    max_batch: Annotated[int | None, _value("N", "Take batches of 1 to N. [default: 1; hf: 8]", min=1)] = None,
    max_length: Annotated[int | None, _value("N", "For hf:, the most tokens or audio samples.", min=1)] = None,
    fp16: Annotated[bool | None, _flag("--fp16/--no-fp16", "For apple, compute in float16. [default: fp16]")] = None,
    partition: Annotated[
        bool | None, _flag("--partition/--no-partition", "Run the rest on the CPU, or refuse. [default: partition]")
    ] = None,
    skip_node: Annotated[
        list[str] | None, _value("NAME", "Keep this node or module on the CPU. May be repeated.")
    ] = None,
    skip_op: Annotated[list[str] | None, _value("NAME", "Keep this operator on the CPU. May be repeated.")] = None,
    inline_blobs: Annotated[bool, _flag("--inline-blobs", "Store delegates' blobs inline, not in segments.")] = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Compile a model to a .pte file."""
    with reporting(as_json) as result:
        start = time.perf_counter()
        check_output(output, Path(model), Path(model.rpartition(":")[0]), *(check_input or ()))
        extras = {"bundle": output.with_suffix(".bpte")} if bundle else {}
        extras |= {"record": output.with_suffix(SUFFIX)} if record else {}
        for name, path in extras.items():
            if path == output:
                raise InputError(f"--{name} writes {path}, which -o names too. Give -o a name that ends in .pte.")
            check_output(path)
        if not quantize and (calibration or min_sqnr is not None):
            raise InputError("--calibration and --min-sqnr need a recipe. Add --quantize int8.")
        files = calibration_files(calibration) if calibration else []

        log.info(f"Loading {model}")
        from ..models.sources import Options, load_source

        chosen = _target(
            target,
            fp16=fp16,
            partition=partition,
            skip_nodes=skip_node,
            skip_operators=skip_op,
            inline_blobs=inline_blobs or None,
        )
        recipe = _recipe(quantize, min_sqnr) if quantize else None
        source = load_source(model, Options(not no_pretrained, reparameterize, max_batch, max_length))
        reader = InputReader(source.ports(), source.classifier)
        checked = [reader.read(paths) for paths in reader.calls(check_input)] if check_input else []

        log.info(f"Compiling for {target}")
        samples = read_samples(progress(files, len(files), "Calibrating"), reader)
        program = edgeling.export(
            source.model,
            source.example_inputs(),
            target=chosen,
            quantize=recipe,
            calibration=(source.positional(values) for values in samples) if files else None,
            metadata=source.classifier.to_metadata(),
        )
        summary = summarize(program.buffer)
        result.data = {"file": output, "bytes": summary.file_bytes, "target": target, "check": None}
        result.data["quantization"] = summary.metadata["quantization"]["forward"] if recipe else None
        result.data["partitions"] = program.partitions
        result.lines += [line for report in program.partitions for line in str(report).splitlines()]

        # Before the check, which changes the state of a model that has some.
        made: dict[str, Any] = {"record": devtools.record(program)} if record else {}
        if bundle:
            log.info("Computing the bundle's expected outputs")
            from ..devtools.bundling import bundle_source

            made["bundle"] = bundle_source(program, source, checked or first_calls(files, reader)[:_BUNDLED_SAMPLES])

        if check or check_input:
            log.info("Checking against PyTorch")
            # A quantized program is meant for data like its calibration's, and not for the random example.
            checked = checked or first_calls(files, reader) or [source.example()]
            outputs = _check(source, program.buffer, summary, checked, threads)
            result.data["check"] = {"passed": all(item.passed for item in outputs), "outputs": outputs}
            result.lines += map(_check_line, outputs)
            if not result.data["check"]["passed"]:
                result.data["file"], result.exit_code = None, CHECK_FAILED
                result.lines.append(f"The check failed, so {output} was not written.")
                return
        program.save(output)
        result.data["seconds"] = seconds = time.perf_counter() - start
        result.lines.append(f"Wrote {output} ({size(len(program.buffer))}, target {target}) in {seconds:.1f} s")
        for name, path in extras.items():
            made[name].save(path)
            result.data[name] = path
            result.lines.append(f"Wrote {path} ({size(path.stat().st_size)})")


def _target(name: str, **options: Any) -> Any:
    """Only the options that were given, since each target takes its own."""
    return edgeling.targets.resolve(name, **{key: value for key, value in options.items() if value is not None})


def _recipe(name: str, min_sqnr: float | None) -> Any:
    from ..quantize.recipe import resolve

    return replace(resolve(name), min_sqnr=min_sqnr)


def _check(
    source: "Source", buffer: bytes, summary: Summary, samples: list[Any], threads: int | None
) -> list[Agreement]:
    from ..devtools import eager

    names = [value.name for value in summary.methods[0].outputs]
    with edgeling.load(buffer, threads=threads) as loaded:
        return eager.check(source, loaded.method(), names, samples, precision_of(read_program(buffer)))


def _check_line(item: Agreement) -> str:
    verdict = "matches" if item.passed else f"FAILS, needs {item.required_sqnr:.0f} dB"
    return f"{item.name}: {item.sqnr:.1f} dB against PyTorch, largest error {item.max_error:.3g}: {verdict}"
