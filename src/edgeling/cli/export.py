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
from ..firmware.boards import BOARDS
from ..format import read_program
from ..models.arrays import InputReader
from ..models.calibration import calibration_files, first_calls, read_samples
from .console import CHECK_FAILED, log, progress, reporting, size
from .export_options import flag, given, value, with_groups
from .export_options.delegates import DelegateOptions
from .export_options.language import LanguageOptions
from .export_options.mcu import McuOptions, report_firmware, require_simulator
from .export_options.model import ModelOptions
from .export_options.qualcomm import QualcommOptions
from .options import MODEL_HELP, Json, Threads, check_output

if TYPE_CHECKING:
    from ..models.sources import Source

_BUNDLED_SAMPLES = 4


@with_groups
def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The .pte file to write.")],
    *,
    target: Annotated[
        str, value("NAME", "cpu, apple, qualcomm, xtensa, cortex-m, or portable, for ExecuTorch too.")
    ] = "cpu",
    quantize: Annotated[
        str | None,
        value(
            "RECIPE",
            "int8; without calibration int8-dynamic, int8-grouped, int4; for qualcomm 8a8w, 16a8w, 16a4w, fp16.",
        ),
    ] = None,
    calibration: Annotated[Path | None, value("DIR", "Images, or one .npy or .npz per sample.")] = None,
    min_sqnr: Annotated[float | None, value("DB", "Keep sensitive layers in float to reach this SQNR.")] = None,
    check: Annotated[bool, flag("--check", "Compare with eager PyTorch, and write only if it matches.")] = False,
    check_input: Annotated[list[Path] | None, value("FILE", "Check on this input. May be repeated.")] = None,
    bundle: Annotated[bool, flag("--bundle", "Also write a .bpte with test cases, for verify.")] = False,
    record: Annotated[bool, flag("--record", "Also write a debug record, for profile.")] = False,
    loading: ModelOptions,
    language: LanguageOptions,
    delegates: DelegateOptions,
    qualcomm: QualcommOptions,
    mcu: McuOptions,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Compile a model to a .pte file."""
    with reporting(as_json) as result:
        start = time.perf_counter()
        inputs = (Path(model), Path(model.rpartition(":")[0]), loading.weights, *(check_input or ()), *language.files)
        check_output(output, *filter(None, inputs))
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
        chosen = edgeling.targets.resolve(target, **given(delegates, qualcomm, mcu))
        require_simulator(target, check or bool(check_input))
        quantize = language.recipe_name(model, quantize)
        recipe = _recipe(chosen, quantize, min_sqnr)
        source = language.load(model, loading)
        reader = InputReader(source.ports(), source.classifier)
        checked = [reader.read(paths) for paths in reader.calls(check_input)] if check_input else source.samples

        log.info(f"Compiling for {target}")
        samples = read_samples(progress(files, len(files), "Calibrating"), reader)
        program = edgeling.export(
            source.model,
            source.example_inputs(),
            target=chosen,
            quantize=recipe or quantize,
            calibration=(source.positional(values) for values in samples)
            if files
            else language.calibration(source, recipe),
            metadata=source.classifier.to_metadata(),
            named_data=source.named_data,
        )
        summary = summarize(program.buffer)
        result.data = {"file": output, "bytes": summary.file_bytes, "target": target, "check": None}
        result.data["quantization"] = summary.metadata.get("quantization", {}).get("forward")
        result.data["partitions"] = program.partitions
        result.lines += [line for report in program.partitions for line in str(report).splitlines()]

        # Before the check, which changes the state of a model that has some.
        made: dict[str, Any] = {"record": devtools.record(program)} if record else {}
        simulated = target in BOARDS and bool(check or check_input)
        if bundle or simulated:
            log.info("Computing the bundle's expected outputs")
            from ..devtools.bundling import bundle_source

            made["bundle"] = bundle_source(program, source, checked or first_calls(files, reader)[:_BUNDLED_SAMPLES])
        runs_right = report_firmware(result, program, target, made["bundle"] if simulated else None)

        if check or check_input:
            log.info("Checking against PyTorch")
            # A quantized program is meant for data like its calibration's, and not for the random example.
            checked = checked or first_calls(files, reader) or [source.example()]
            outputs = _check(source, program, summary, checked, threads)
            result.data["check"] = {"passed": runs_right and all(item.passed for item in outputs), "outputs": outputs}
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


def _recipe(target: Any, name: str | None, min_sqnr: float | None) -> Any:
    from ..compiler.recipes import recipe_for

    recipe = recipe_for(target, name)
    if min_sqnr is not None and not hasattr(recipe, "min_sqnr"):
        raise InputError(f"--min-sqnr does not apply to the recipe {name}. Leave it out.")
    return recipe if min_sqnr is None else replace(recipe, min_sqnr=min_sqnr)


def _check(
    source: "Source", program: "edgeling.Program", summary: Summary, samples: list[Any], threads: int | None
) -> list[Agreement]:
    from ..devtools import eager
    from ..devtools.language_check import check_language_model

    if found := check_language_model(source, program, samples, threads):
        return found
    names = [port.name for port in summary.methods[0].outputs]
    with edgeling.load(program.buffer, threads=threads) as loaded:
        return eager.check(source, loaded.method(), names, samples, precision_of(read_program(program.buffer)))


def _check_line(item: Agreement) -> str:
    verdict = "matches" if item.passed else f"FAILS, needs {item.required_sqnr:.0f} dB"
    return f"{item.name}: {item.sqnr:.1f} dB against PyTorch, largest error {item.max_error:.3g}: {verdict}"
