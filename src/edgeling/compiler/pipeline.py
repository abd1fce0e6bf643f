"""`export`: every stage, from a module to a file's bytes."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram

from .. import targets
from ..catalog import DEFAULT_TARGET, boards
from ..errors import ExportError
from ..frontend import capture
from ..frontend.capture import as_example
from ..passes.experts import routers
from ..passes.joined_linears import join_linears
from ..tasks.declarations import Declaration
from .edge import EdgeProgram, to_edge
from .metadata import checked_metadata
from .program import Program, with_finishing
from .recipes import quantizes_recurrent_layers, quantizes_tables, recipe_for, target_for
from .task import TaskCompiler, implied_task


def _capture_all(model: Any, inputs: Any, dynamic_shapes: Any, methods: Any) -> dict[str, ExportedProgram]:
    if isinstance(model, ExportedProgram | Mapping):
        if dynamic_shapes is not None or methods is not None:
            raise ExportError("an ExportedProgram has its shapes already. Pass dynamic_shapes to torch.export.export.")
        return dict(model) if isinstance(model, Mapping) else {"forward": model}
    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise ExportError(f"expected an nn.Module that is not scripted, or an ExportedProgram, not {type(model)}.")
    # The module of a captured program cannot change its mode.
    if not isinstance(model, torch.fx.GraphModule) and any(part.training for part in model.modules()):
        warnings.warn(
            "the model is in training mode, so dropout and batch norm are exported as they act in training. "
            "Call model.eval() before export.",
            stacklevel=3,
        )
    examples = {name: as_example(example) for name, example in (methods or {}).items()}
    if inputs is not None or not examples:
        forward = as_example(inputs)
        shapes = forward.dynamic_shapes if dynamic_shapes is None else dynamic_shapes
        examples = {"forward": dataclasses.replace(forward, dynamic_shapes=shapes)} | examples
    elif dynamic_shapes is not None:
        raise ExportError("dynamic_shapes belongs to example_inputs. Give a method its own: Example(args, {}, shapes).")
    return {name: capture(model, example, name) for name, example in examples.items()}


def _quantize(
    programs: dict[str, ExportedProgram], target: targets.Target, recipe: Any, calibration: Any
) -> tuple[EdgeProgram, dict[str, Any]]:
    """The quantized program, and what the file records about each method."""
    from ..quantize.groupwise import GroupWise
    from ..quantize.groupwise.pipeline import quantize_graphs, stays_in_float
    from ..quantize.pipeline import quantize_programs

    if isinstance(recipe, GroupWise):
        edge = to_edge(programs)
        joined = join_linears(edge.graphs, stays_apart=lambda layer: stays_in_float(layer, recipe))
        graphs, reports = quantize_graphs(joined, programs, recipe, calibration, routers(joined.values()))
        return edge._restarted(graphs), reports
    if isinstance(target, targets.ExpandingTarget):
        programs = {name: target.expand(program) for name, program in programs.items()}
    results = quantize_programs(
        programs, recipe, calibration, quantizes_recurrent_layers(target), quantizes_tables(target)
    )
    edge = to_edge({name: program for name, (program, _) in results.items()})
    return edge, {name: report for name, (_, report) in results.items()}


def export(
    model: torch.nn.Module | ExportedProgram | Mapping[str, ExportedProgram],
    example_inputs: Any = None,
    target: str | targets.Target = DEFAULT_TARGET,
    dynamic_shapes: Any = None,
    quantize: Any = None,
    calibration: Iterable[Any] | None = None,
    *,
    methods: Mapping[str, Any] | None = None,
    custom_operators: Iterable[str] = (),
    metadata: Mapping[str, Any] | None = None,
    named_data: Mapping[str, bytes] | None = None,
    task: Declaration | None = None,
) -> Program:
    """Compile a model for a target. The model is not changed.

    `example_inputs` is a tuple of positional inputs, a dict of keyword inputs, or an `Example` with both. `methods`
    gives the same for each further method of the module, by name. `dynamic_shapes` is as in `torch.export`.
    `custom_operators` names `torch.library` operators whose kernels a plug-in will bring. `metadata` is stored as
    JSON, and comes back as the loaded model's `metadata`. `named_data` is stored as it is, for `edgeling_named_data`.

    `task` declares what the model does, as `edgeling.tasks.Detector` does, so that the file takes a photo, a text or a
    sound. `calibration` may then hold those too.
    """
    target, metadata = targets.resolve(target), checked_metadata(metadata)
    if quantize is None and calibration is not None:
        raise ExportError("calibration data has no use without a recipe. Pass quantize='int8' too.")
    recipe, target = recipe_for(target, quantize), target_for(target, quantize)
    programs = _capture_all(model, example_inputs, dynamic_shapes, methods)
    declared = None if task is None else TaskCompiler(task, programs)
    if recipe is None:
        edge = to_edge(programs)
    else:
        edge, reports = _quantize(
            programs, target, recipe, declared.calibration(calibration) if declared else calibration
        )
        metadata = {"quantization": {name: dataclasses.asdict(report) for name, report in reports.items()}} | metadata
    # Firmware has no tasks, so it pays for none that was not asked for.
    if not declared and target.name not in boards() and (implied := implied_task(metadata, edge.graphs.get("forward"))):
        declared = TaskCompiler(implied, programs)
    parts, finishing = declared.compile(edge.graphs["forward"]) if declared else (None, None)
    named_data = {**(parts.named_data() if parts else {}), **(named_data or {})}
    program = edge.lower(target, custom_operators=custom_operators).to_program(metadata=metadata, named_data=named_data)
    return with_finishing(program, finishing)
