"""`edgeling profile`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..devices import Call, Setup, find_device
from ..devices.outline import MethodOutline
from ..devtools.chrome_trace import chrome_trace
from ..devtools.debug_record import SUFFIX, Record, fingerprint, read_record
from ..devtools.profiling import LayerCost, Profile, profile
from ..devtools.summary import summarize
from ..devtools.throughput import one_token
from ..devtools.timing import synthetic_inputs
from ..devtools.verification import unpack
from ..errors import InputError
from ..format import ProgramFile, read_program, write_atomically
from ..format.bundle import BundleFile, is_bundle, read_bundle
from ..format.destination import check_output
from ..models.arrays import reader_for
from .console import log, reporting
from .options import MODEL_HELP, AdbHost, DeviceName, Json, MemoryLimit, MethodName, Threads, value

_NUMBER_COLUMNS = {2, 3, 4, 5, 6, 8}
_WIDEST_COLUMN = 60


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .pte or .bpte file.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT]...", help="As for run. [default: a bundle's, or random]")
    ] = None,
    record: Annotated[Path | None, value("FILE", "From export --record. [default: the one beside FILE]")] = None,
    reference: Annotated[str | None, value("MODEL", f"Compare each layer with this model: {MODEL_HELP}")] = None,
    no_pretrained: Annotated[bool, typer.Option("--no-pretrained", help="For the reference, as in export.")] = False,
    reparameterize: Annotated[bool, typer.Option("--reparameterize", help="For the reference, as in export.")] = False,
    min_sqnr: Annotated[float | None, value("DB", "A layer below this diverges. [default: by precision]")] = None,
    html: Annotated[Path | None, value("FILE", "Write a page with the timeline, layers, error and arena.")] = None,
    trace: Annotated[Path | None, value("FILE", "The Chrome trace to write. [default: NAME.trace.json]")] = None,
    runs: Annotated[int | None, value("N", "Timed calls. [default: a second's worth]", min=1, max=10_000)] = None,
    method: MethodName = None,
    threads: Threads = None,
    device: DeviceName = "local",
    adb_host: AdbHost = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Show time and error by layer."""
    with reporting(as_json) as result:
        bundle = read_bundle(file) if is_bundle(file) else None
        source = memoryview(bundle.program) if bundle else file
        for path in filter(None, (html, trace)):
            check_output(path, file, record or file.with_suffix(SUFFIX), *(inputs or ()))
        place = find_device(device, adb_host)
        with place.open(source, Setup(threads, memory_limit)) as session:
            program, chosen = read_program(source), session.outline.method(method)
            found = _find_record(file, record, program, needed=reference is not None)
            calls = _calls(program, chosen, inputs, bundle)
            if not calls:
                declared = summarize(program).method(chosen.name).inputs
                made_up = one_token(program.data) or synthetic_inputs(declared)
                calls = [Call(made_up, chosen.name)]
                if reference:
                    log.warning("the inputs are random, so a quantized program's errors mean little. Give real ones.")
            model = _load_reference(reference, not no_pretrained, reparameterize, chosen.name) if reference else None
            report = profile(place, session, program, calls, found, model, runs, min_sqnr)

        culprit = None if report.first_diverging is None else report.layers[report.first_diverging]
        result.data = {"file": file, "device": device, **vars(report), "html": html}
        result.data["first_diverging_module"] = culprit.module if culprit else None
        result.lines = _table(report, device) + (_finding(report, culprit) if reference else [])
        result.data["trace"] = trace = _write_trace(chrome_trace(report, file.name), trace, file)
        if html:
            from ..devtools.profile_page import profile_page

            write_atomically(html, profile_page(report, file.name, device))
        result.lines += [f"Wrote {path}" for path in (trace, html) if path]


def _find_record(file: Path, given: Path | None, program: ProgramFile, needed: bool) -> Record | None:
    path = given or file.with_suffix(SUFFIX)
    record = read_record(path) if given or path.exists() else None
    if record and record.program == fingerprint(program):
        return record
    problem = f"{path} belongs to another program" if record else f"there is no {path}"
    if given or needed:
        raise InputError(f"{problem}. Export again with --record.")
    log.warning(f"{problem}, so only operators are named. Export again with --record to see modules.")
    return None


def _calls(
    program: ProgramFile, method: MethodOutline, paths: list[Path] | None, bundle: BundleFile | None
) -> list[Call]:
    if paths:
        reader = reader_for(program.data, method, program.manifest.get("metadata", {}))
        return [Call(reader.read(each), method.name, label=", ".join(map(str, each))) for each in reader.calls(paths)]
    if bundle is None:
        return []
    declared = summarize(program).method(method.name).inputs
    cases = [case for suite in bundle.suites if suite.method == method.name for case in suite.cases]
    return [Call(unpack(case.inputs, declared), method.name) for case in cases]


def _load_reference(model: str, pretrained: bool, reparameterize: bool, method: str) -> Any:
    log.info(f"Loading {model}")
    from ..devtools.reference_values import Reference
    from ..models.sources import Options, load_source

    return Reference(load_source(model, Options(pretrained, reparameterize)), method)


def _write_trace(data: bytes, given: Path | None, file: Path) -> Path | None:
    path = given or file.with_suffix(".trace.json")
    try:
        write_atomically(path, data)
    except OSError as error:
        if given:
            raise
        log.warning(f"cannot write {path}: {error.strerror}. Name another place with --trace.")
        return None
    return path


def _table(report: Profile, device: str) -> list[str]:
    timed = report.unit == "ms"

    def cells(row: LayerCost) -> list[str]:
        rate = row.gmacs_per_second
        if not timed and row.macs:
            rate = row.cost / row.macs
        return [
            row.module or "",
            ", ".join(operator.rpartition("::")[2] for operator in row.operators),
            f"{row.cost:.3f}" if timed else f"{row.cost:,.0f}",
            f"{row.share:.1%}",
            f"{rate:.1f}" if rate else "",
            f"{row.gbytes_per_second:.1f}" if row.gbytes_per_second else "",
            "" if row.share_of_limit is None else f"{row.share_of_limit:.0%}",
            row.limited_by or "",
            "" if row.sqnr is None else f"{row.sqnr:.1f}",
            Path(row.source or "").name,
        ]

    speeds = ["GMAC/s" if timed else "per MAC", "GB/s", "of limit", "set by"]
    rows = [["module", "operators", report.unit, "share", *speeds, "SQNR", "source"]]
    rows += map(cells, report.layers)
    forms = {}  # By column, for those that are not empty.
    for column, (heading, *entries) in enumerate(zip(*rows, strict=True)):
        if any(entries):
            width = min(max(map(len, (heading, *entries))), _WIDEST_COLUMN)
            forms[column] = f">{width}" if column in _NUMBER_COLUMNS else f"<{width}"
    lines = ["  ".join(format(row[n], form) for n, form in forms.items()).rstrip() for row in rows]
    total = f"{report.total:.3f}" if timed else f"{report.total:,.0f}"
    rate = f", {report.macs / report.total / 1e6:.1f} GMAC/s" if timed and report.macs and report.total else ""
    lines.append(f"{total} {report.unit}{rate} on {device}, {report.threads} thread(s), {report.instruction_set}")
    if report.share_of_limit is not None:
        lines.append(f"{report.share_of_limit:.0%} of the limit, measured there: {report.limits}")
    return lines


def _finding(report: Profile, culprit: LayerCost | None) -> list[str]:
    if culprit:
        fused = f", fused with {', '.join(culprit.fused[:4])}" if culprit.fused else ""
        return [f"First layer that diverges: {culprit.module}{fused} ({culprit.source}), at {culprit.sqnr:.1f} dB"]
    if all(row.sqnr is None for row in report.layers):
        return ["No layer could be compared: the reference has other modules. Name the model that was exported."]
    return ["No layer diverges from the reference."]
