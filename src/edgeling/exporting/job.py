"""`run_job`: every step from a model to its files."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import catalog, targets
from ..compiler import Program, export
from ..compiler.program import file_of
from ..compiler.recipes import recipe_for
from ..devices.simulator import Simulator
from ..devtools.bundling import bundle_source
from ..devtools.deployment import Deployment, examine
from ..devtools.recording import record
from ..devtools.summary import Summary, summarize
from ..errors import ExportError, InputError
from ..format.task import Kind, read_parts
from ..models.arrays import is_array_file
from ..models.sources import Source
from ..tasks.requests import request_for
from .calibration import Calibration
from .checking import Check, check_program
from .outputs import Outputs

log = logging.getLogger(__name__)

_BUNDLED_SAMPLES = 4


@dataclass(frozen=True, kw_only=True)
class Job:
    load: Callable[[], Source]
    """It is called only when all else has been found right, since it may download a model."""
    target: targets.Target
    quantize: Any = None
    """A recipe, or its name."""
    min_sqnr: float | None = None
    calibration: Calibration | None = None
    check: bool = False
    check_inputs: Sequence[Path] = ()
    outputs: Outputs | None = None
    """Without them, the program is only returned."""
    threads: int | None = None


@dataclass(frozen=True)
class Outcome:
    program: Program
    summary: Summary
    deployment: Deployment | None
    """The account of its firmware, for a target that has some."""
    check: Check | None

    @property
    def passed(self) -> bool:
        """If not, nothing was written."""
        return self.check is None or self.check.passed


def run_job(job: Job) -> Outcome:
    # What can be refused is refused before the work is done.
    board = catalog.boards().get(job.target.name)
    simulates = board is not None and job.check
    if job.outputs:
        job.outputs.require_writable()
    if board and simulates:
        Simulator(board).require_tools()
    recipe = _recipe(job)

    source = job.load()
    if source.methods and job.calibration:
        source = source.reduced("calibration data is for the encoder alone. Leave it out: the whole model needs none.")
    if source.task is None:
        own_calls = _given_calls(job, source)
    else:
        _require_readable(job.check_inputs, source.task.kind)
    log.info(f"Compiling for {job.target.name}")
    try:
        program = _compile(job, source, recipe)
    except ExportError as error:
        if not source.methods:
            raise
        source = source.reduced(str(error))
        program = _compile(job, source, recipe)
    if source.task is not None:
        source = replace(source, compiled_task=read_parts(file_of(program).data))
        own_calls = _given_calls(job, source)
    summary = summarize(file_of(program))

    # A quantized program is meant for data like its calibration's, and not for the random example.
    wanted = job.outputs.extras if job.outputs else {}
    needs_calls = job.check or "bundle" in wanted
    like_calibration = job.calibration.first_calls(source) if job.calibration and needs_calls and not own_calls else []

    extras: dict[str, Any] = {}
    if "record" in wanted:
        extras["record"] = record(program)
    if "bundle" in wanted or simulates:
        log.info("Computing the bundle's expected outputs")
        extras["bundle"] = bundle_source(program, source, own_calls or like_calibration[:_BUNDLED_SAMPLES])

    deployment = check = None
    if board and job.outputs:
        log.info(f"Building the firmware, and running it on {board.device}" if simulates else "Building the firmware")
        deployment = examine(program, extras["bundle"] if simulates else None)
    if job.check:
        log.info("Checking against PyTorch")
        check = check_program(program, summary, source, own_calls or like_calibration, deployment, job.threads)

    outcome = Outcome(program, summary, deployment, check)
    if job.outputs and outcome.passed:
        program.save(job.outputs.program)
        for name, path in wanted.items():
            extras[name].save(path)
    return outcome


def _recipe(job: Job) -> Any:
    recipe = recipe_for(job.target, job.quantize)
    if job.min_sqnr is None:
        return recipe
    if not hasattr(recipe, "min_sqnr"):
        raise InputError(f"--min-sqnr does not apply to the recipe {job.quantize}. Leave it out.")
    return replace(recipe, min_sqnr=job.min_sqnr)


def _given_calls(job: Job, source: Source) -> list[list[Any]]:
    """The user's inputs for the check or, without any, those that the source brings."""
    if not job.check_inputs:
        return source.samples
    return [source.reader.read(paths) for paths in source.reader.calls(job.check_inputs)]


def _require_readable(paths: Sequence[Path], kind: Kind) -> None:
    """A task can make inputs only once it is compiled, but a file that it cannot read is refused before that."""
    for path in paths:
        if not is_array_file(path):
            request_for(kind, path)


def _compile(job: Job, source: Source, recipe: Any) -> Program:
    offered = descriptor.recipes if (descriptor := catalog.descriptors().get(job.target.name)) else ()
    if isinstance(job.quantize, str) and (name := source.recipe_name(job.quantize, offered)) != job.quantize:
        job = replace(job, quantize=name)
        recipe = _recipe(job)
    recipe = source.own_recipe(recipe)
    with source.compiling():
        return export(
            source.model,
            source.example_inputs(),
            target=job.target,
            dynamic_shapes=source.dynamic_shapes,
            quantize=recipe or job.quantize,  # A name may stand for floating point, and so for no recipe.
            calibration=job.calibration.samples(source) if job.calibration else source.own_calibration(recipe),
            metadata=source.classifier.to_metadata(),
            named_data=source.named_data,
            task=source.task,
            methods=source.methods or None,
        )
