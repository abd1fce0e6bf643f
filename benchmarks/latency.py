"""Latency at batch 1, beside ExecuTorch, ONNX Runtime, OpenVINO and ncnn."""

import sys
from dataclasses import asdict

from benchmarks import latency_report
from benchmarks.conversion import Entry, prepare
from benchmarks.engines import ENGINES, engine
from benchmarks.latency_report import Timing
from benchmarks.method import command_line, interleave, publish, sqnr
from benchmarks.peak import peak_gmac
from benchmarks.suite import SUITE, Case

# An engine below this computes something else. A peer's int8 counts however rough it is: its SQNR is reported.
LEAST_SQNR = {"fp32": 60.0, "int8": 3.0}


def measure(entries: list[Entry], precision: str, threads: int, rounds: int) -> list[Timing]:
    runs, scores, failures = {}, {}, {entry: entry.failure for entry in entries}
    for entry in entries:
        if not failures[entry]:
            run = engine(entry.engine).load(entry.folder, threads, entry.case.inputs())
            scores[entry] = sqnr(entry.case.expected(), run())
            if scores[entry] < LEAST_SQNR[precision]:
                failures[entry] = f"wrong output ({scores[entry]:.0f} dB)"
            else:
                runs[entry] = run
    seconds = interleave(runs, rounds, calls=5, pause=0.1 if threads > 1 else 0.005)
    return [
        Timing(
            model=entry.case.name,
            gmac=entry.case.gmac,
            peak=peak_gmac()[precision],
            precision=precision,
            threads=threads,
            engine=entry.engine,
            variant=entry.variant,
            ms=seconds[entry] * 1e3 if entry in seconds else None,
            sqnr=scores.get(entry),
            failure=failures[entry],
        )
        for entry in entries
    ]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--models", nargs="+", default=list(SUITE), help="of the suite, or any timm name")
    parser.add_argument("--engines", nargs="+", default=list(ENGINES), choices=ENGINES, help="which to run")
    parser.add_argument("--precisions", nargs="+", default=list(LEAST_SQNR), choices=LEAST_SQNR, help="which to run")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="thread counts")
    parser.add_argument("--rounds", type=int, default=5, help="turns of five timed calls for each engine")
    parser.add_argument("--reuse", action="store_true", help="do not export our files again")
    options = parser.parse_args()

    groups = [
        (precision, prepare(Case(name, options.cache), options.engines, precision, options.reuse))
        for precision in options.precisions
        for name in options.models
    ]
    timings = []
    for threads in options.threads:
        for precision, entries in groups:
            measured = measure(entries, precision, threads, options.rounds)
            if measured:
                times = ", ".join(f"{t.engine} {t.ms:.2f}" for t in measured if t.ms)
                print(f"{measured[0].model} {precision} x{threads}: {times}", file=sys.stderr, flush=True)
            timings += measured
    publish(options.output, "latency", [asdict(timing) for timing in timings], latency_report.markdown(timings))
    latency_report.chart(timings, options.output / "latency.svg")


if __name__ == "__main__":
    main()
