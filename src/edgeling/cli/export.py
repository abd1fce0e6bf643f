"""`edgeling export`"""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..catalog import DEFAULT_TARGET
from ..errors import InputError
from ..format.task import read_parts
from .console import CHECK_FAILED, Result, log, progress, reporting, size
from .options import MODEL_HELP, Json, Threads, flag, value
from .target_flags import TargetFlags, recipes_help, targets_help

if TYPE_CHECKING:
    from ..exporting import Outcome, Outputs


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The .pte file to write.")],
    *,
    target: Annotated[str, value("NAME", targets_help())] = DEFAULT_TARGET,
    quantize: Annotated[str | None, value("RECIPE", recipes_help())] = None,
    calibration: Annotated[
        Path | None, value("DIR", "Images, texts or sounds, or one .npy or .npz per sample.")
    ] = None,
    min_sqnr: Annotated[float | None, value("DB", "Keep sensitive layers in float to reach this SQNR.")] = None,
    check: Annotated[bool, flag("--check", "Compare with eager PyTorch, and write only if it matches.")] = False,
    check_input: Annotated[list[Path] | None, value("FILE", "Check on this input. May be repeated.")] = None,
    bundle: Annotated[bool, flag("--bundle", "Also write a .bpte with test cases, for verify.")] = False,
    record: Annotated[bool, flag("--record", "Also write a debug record, for profile.")] = False,
    no_pretrained: Annotated[bool, flag("--no-pretrained", "Use seeded random weights.")] = False,
    weights: Annotated[Path | None, value("FILE", "Load this checkpoint: safetensors, or tensors from torch.")] = None,
    reparameterize: Annotated[bool, flag("--reparameterize", "Merge training branches, as in FastViT.")] = False,
    max_batch: Annotated[int | None, value("N", "Take batches of 1 to N. [default: 1; hf: 8]", min=1)] = None,
    max_length: Annotated[int | None, value("N", "For hf:, the most tokens or audio samples.", min=1)] = None,
    image_size: Annotated[str | None, value("HxW", "For a detector or a segmenter, take only this size.")] = None,
    max_context: Annotated[
        int | None, value("N", "For a language model, the tokens that its cache holds. [default: up to 2048]", min=2)
    ] = None,
    cache: Annotated[
        str | None, value("TYPE", "For a language model, its cache's float32, float16 or int8. [default: float32]")
    ] = None,
    checkpoint: Annotated[Path | None, value("FILE", "For llama, the weights in Meta's layout.")] = None,
    params: Annotated[Path | None, value("FILE", "For llama, its params.json.")] = None,
    tokenizer: Annotated[
        str | None, value("FILE", "A tokenizer.json, a tokenizer.model, a folder or hf:REPO. [default: hf:'s own]")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
    **target_flags: Any,
) -> None:
    """Compile a model to a .pte file."""
    with reporting(as_json) as result:
        start = time.perf_counter()
        if not quantize and (calibration or min_sqnr is not None):
            raise InputError("--calibration and --min-sqnr need a recipe. Add --quantize int8.")
        chosen = _TARGET_FLAGS.make_target(target, target_flags)

        from ..exporting import FolderCalibration, Job, Outputs, run_job
        from ..models.sources import ModelSpec, Options, Source, load_source
        from ..targets import DelegatingTarget, LimitedTarget

        spec = ModelSpec.parse(model)
        loading = Options(
            pretrained=not no_pretrained,
            reparameterize=reparameterize,
            max_batch=max_batch,
            max_length=max_length,
            weights=weights,
            max_context=max_context,
            cache=cache,
            checkpoint=checkpoint,
            params=params,
            tokenizer=tokenizer,
            image_size=_height_and_width(image_size) if image_size else None,
            fixed_sizes=isinstance(chosen, DelegatingTarget | LimitedTarget),
        )

        def load() -> Source:
            log.info(f"Loading {model}")
            return load_source(spec, loading)

        read = [spec.path, weights, checkpoint, params, tokenizer, *(check_input or ())]
        outputs = Outputs(output, bundle, record, inputs=[Path(path) for path in read if path])
        job = Job(
            load=load,
            target=chosen,
            quantize=spec.recipe_name(quantize) if quantize else quantize,
            min_sqnr=min_sqnr,
            calibration=FolderCalibration(calibration, _with_progress) if calibration else None,
            check=check or bool(check_input),
            check_inputs=check_input or (),
            outputs=outputs,
            threads=threads,
        )
        outcome = run_job(job)
        _report(result, outcome, outputs, time.perf_counter() - start)


_TARGET_FLAGS = TargetFlags.added_to(command)


def _height_and_width(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,3})(?:[x,]([1-9]\d{0,3}))?", text.strip().lower())):
        raise InputError(f"--image-size is {text!r}. Give a height and a width below 10,000, as 480x640.")
    return int(match[1]), int(match[2] or match[1])


def _with_progress(files: list[Path]) -> Any:
    return progress(files, len(files), "Calibrating")


def _report(result: Result, outcome: "Outcome", outputs: "Outputs", seconds: float) -> None:
    from ..compiler.program import file_of

    summary, task = outcome.summary, read_parts(file_of(outcome.program).data)
    result.data = {
        "file": outputs.program if outcome.passed else None,
        "bytes": summary.file_bytes,
        "target": summary.target,
        "check": outcome.check,
        "quantization": summary.metadata.get("quantization", {}).get("forward"),
        "partitions": outcome.program.partitions,
        "task": task.summary() if task else None,
    }
    result.lines += map(str, outcome.program.partitions)
    if outcome.deployment:
        result.data |= vars(outcome.deployment)
        result.lines.append(str(outcome.deployment))
    if outcome.check:
        result.lines.append(str(outcome.check))
    if not outcome.passed:
        result.exit_code = CHECK_FAILED
        result.lines.append(f"The check failed, so {outputs.program} was not written.")
        return
    result.data |= {"seconds": seconds, **outputs.extras}
    described = f"{size(summary.file_bytes)}, target {summary.target}"
    result.lines.append(f"Wrote {outputs.program} ({described}) in {seconds:.1f} s")
    if task:
        result.lines.append(f"It {task}.")
    result.lines += [f"Wrote {path} ({size(path.stat().st_size)})" for path in outputs.extras.values()]
