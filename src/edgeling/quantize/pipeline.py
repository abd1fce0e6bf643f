"""Quantization as `edgeling.export` does it: prepare, calibrate, measure, convert."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from torch.export import ExportedProgram
from torch.fx import GraphModule

from ..errors import ExportError
from ..frontend.importer import refuse_lost_handovers
from ..frontend.recapture import example_of, recapture
from .conversion import convert_graph
from .heads import small_heads
from .observers import ActivationObserver
from .preparation import context_of, insert_observers, set_state
from .recipe import Recipe, resolve
from .report import Report, listed, measured_on, output_names
from .samples import Sample, flat_samples
from .selection import is_dynamic, quantized_layers, select, unreached_layers, warn_of_unreached
from .sensitivity import Comparison, Run

log = logging.getLogger(__name__)

POOR_SQNR = 15.0
_MEASURED_SAMPLES = 16  # Calibration reads each sample once. The first few are kept, to measure the outputs on.
_SEARCH_SAMPLES = 4  # These rank the layers for `min_sqnr`.
_BLAME_SAMPLES = 2  # These rank them for a warning.
_LAYERS_BLAMED = 3
_NO_DATA = (
    "static quantization needs calibration data{}. Give some real inputs (`calibration=` in Python, "
    "`--calibration DIR` on the command line), or use int8-dynamic, which needs none."
)


def samples_by_method(programs: Mapping[str, ExportedProgram], calibration: Iterable[Any] | None) -> Mapping[str, Any]:
    """`calibration` holds the samples for every method, or maps each method's name to its own."""
    by_method = calibration if isinstance(calibration, Mapping) else dict.fromkeys(programs, calibration)
    if unknown := [key for key in by_method if key not in programs]:
        raise ExportError(
            f"`calibration` is a dict, but {unknown[0]!r} is not a method's name. Give an iterable of samples, as "
            "[{'x': x1}, {'x': x2}], or a dict of those by method."
        )
    return by_method


def quantize_programs(
    programs: Mapping[str, ExportedProgram],
    recipe: str | Recipe,
    calibration: Iterable[Any] | None,
    with_recurrent_layers: bool = False,
    with_tables: bool = False,
) -> dict[str, tuple[ExportedProgram, Report]]:
    recipe = resolve(recipe)
    by_method = samples_by_method(programs, calibration)
    refuse_lost_handovers(programs)  # After quantization it would be too late: the attributes have become buffers.
    modules = insert_observers(list(programs.values()), recipe, with_recurrent_layers, with_tables)
    return {
        name: _quantize(prepared, exported, recipe, by_method.get(name))
        for (name, exported), prepared in zip(programs.items(), modules, strict=True)
    }


def _quantize(
    prepared: GraphModule, exported: ExportedProgram, recipe: Recipe, calibration: Iterable[Any] | None
) -> tuple[ExportedProgram, Report]:
    samples = _calibrate(prepared, calibration)
    comparison = Comparison(prepared, samples or [example_of(exported)], output_names(exported))
    if recipe.min_sqnr is None:
        keep_float = small_heads(prepared, recipe)
    else:
        keep_float = comparison.fewest_float_layers(recipe.min_sqnr, _SEARCH_SAMPLES)
    report = _report(comparison, keep_float, measured_on(exported, len(samples)), recipe.min_sqnr)
    converted = convert_graph(prepared, select(prepared, keep_float))
    set_state(converted, context_of(prepared).state, copy=False)  # Methods share a buffer by its memory.
    return recapture(converted, exported), report


def _calibrate(prepared: GraphModule, calibration: Iterable[Any] | None) -> list[Sample]:
    """Shows the samples to the observers, and returns the first few."""
    is_static = any(isinstance(module, ActivationObserver) for module in prepared.modules())
    run = Run(prepared)
    kept: list[Sample] = []
    for index, sample in enumerate(() if calibration is None else flat_samples(prepared, calibration)):
        try:
            run(sample)
        except (RuntimeError, IndexError) as error:
            raise ExportError(f"the model fails on calibration sample {index}: {error}. Check that sample.") from error
        if len(kept) < _MEASURED_SAMPLES:
            kept.append(sample)
        elif not is_static:
            break
    if is_static and not kept:
        raise ExportError(_NO_DATA.format("" if calibration is None else ", and what was given is empty"))
    return kept


def _blame(comparison: Comparison, poor: dict[str, float]) -> dict[str, float]:
    """It says what it is doing, since it runs the model a few dozen times."""
    log.info(f"The SQNR against float is only {listed(poor)}. Looking for the layers to blame")
    return comparison.most_harmful(_LAYERS_BLAMED, _BLAME_SAMPLES)


def _report(comparison: Comparison, keep_float: list[str], measurement: str, min_sqnr: float | None) -> Report:
    prepared = comparison.prepared
    names, tables = context_of(prepared).layers, context_of(prepared).tables
    in_control_flow = context_of(prepared).layers_in_control_flow
    layers = quantized_layers(prepared, select(prepared, keep_float))
    dynamic = sum(is_dynamic(prepared, layer) for layer in layers)
    quantized = {layer.name for layer in layers}
    sqnr = {comparison.output_names[index]: value for index, value in comparison.sqnr(keep_float).items()}
    poor = {name: value for name, value in sqnr.items() if value < POOR_SQNR and min_sqnr is None}
    ranked = _blame(comparison, poor) if poor else {}
    report = Report(
        sqnr=sqnr,
        static_layers=len(layers) - dynamic,
        dynamic_layers=dynamic,
        float_layers=[name for layer, name in names.items() if layer not in quantized] + in_control_flow,
        worst_layers={(names | tables)[layer]: value for layer, value in ranked.items()},
        measured_on=measurement,
        unreached_layers=unreached_layers(prepared),
        control_flow_layers=in_control_flow,
        tables=list(dict.fromkeys(name for lookup, name in tables.items() if lookup not in keep_float)),
    )
    report.log(len(names) + len(in_control_flow))
    if report.float_layers:
        log.info(f"Kept in float: {', '.join(report.float_layers)}")
    warn_of_unreached(report.unreached_layers)
    if poor:
        warnings.warn(
            f"quantization harms this model: the SQNR against float is {listed(poor)}. The worst layers, each "
            f"quantized alone: {listed(report.worst_layers)}. Calibrate on real inputs, or keep the sensitive layers "
            "in float with `--min-sqnr DB` or `Recipe(min_sqnr=...)`.",
            stacklevel=2,
        )
    elif not names and not tables:
        warnings.warn(
            "no layer was quantized. Quantization applies to float32 linear layers and, unless it is dynamic, to "
            "convolutions, outside of control flow.",
            stacklevel=2,
        )
    return report
