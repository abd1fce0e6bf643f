"""Run OpInfo samples through export and the runtime. Exits with 1 on a wrong answer, a crash or a run-time error."""

import argparse
import collections
import dataclasses
import functools
import gc
import json
import logging
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch._export.utils

from . import catalog
from .trial import Outcome, run_samples


def parse_options():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="OpInfo names, with wildcards")
    parser.add_argument("--dtype", action="append")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--limit", type=int, help="a seeded choice of this many samples for each operator and dtype")
    parser.add_argument("--extremes", action="store_true", help="the reference inputs: NaN, infinity, mixed dtypes")
    parser.add_argument("--unclaimed", action="store_true", help="also the operators that Edgeling does not claim")
    parser.add_argument("--log", type=Path, default=Path("build/conformance.jsonl"))
    parser.add_argument("--resume", action="store_true", help="keep what the log holds, apart from failures")
    parser.add_argument("--retry-refused", action="store_true", help="with --resume, also rerun what had a refusal")
    return parser.parse_args()


def run_case(name, dtype, options):
    started = time.process_time()
    outcome = run_samples(catalog.samples(name, dtype, options.limit, options.extremes), options.target)
    return outcome, time.process_time() - started


def run_isolated(cases, options):
    """In a child process, which a crash replaces."""
    pool = None
    for case in cases:
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        try:
            yield case, *pool.submit(run_case, *case, options).result()
        except BrokenProcessPool:
            pool = None
            yield case, Outcome(failures=["the process crashed"]), 0.0
    if pool:
        pool.shutdown()


def read_log(path):
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {tuple(record["case"]): Outcome(**record["outcome"]) for record in records}


def report(outcomes):
    refusals = collections.defaultdict(collections.Counter)
    for (name, _), outcome in outcomes.items():
        for reason, count in outcome.refused.items():
            refusals[reason][name] += count
    for reason, names in sorted(refusals.items()):
        print(f"refused: {reason}\n    {', '.join(f'{name} ({count})' for name, count in names.items())}")
    for (name, dtype), outcome in outcomes.items():
        if outcome.failures:
            print(f"FAILED {name} {dtype}, {len(outcome.failures)} samples. First: {outcome.failures[0]}")
    failed = sum(len(outcome.failures) for outcome in outcomes.values())
    print(
        f"{len({name for name, _ in outcomes})} operators, {len(outcomes)} pairs of operator and dtype:",
        f"{sum(outcome.passed for outcome in outcomes.values())} samples passed,",
        f"{sum(names.total() for names in refusals.values())} refused at export, {failed} failed,",
        f"{sum(outcome.undefined for outcome in outcomes.values())} left out because eager PyTorch raises.",
    )
    return failed


def main():
    options = parse_options()
    cases = catalog.cases(options.names, options.dtype, options.unclaimed)
    if not cases:
        sys.exit(f"No claimed OpInfo matches {' '.join(options.names)}. Check the name, or pass --unclaimed.")
    logging.disable(logging.ERROR)  # PyTorch logs each trace that fails
    # Each export would list all of PyTorch's operators again, which takes longer than a small export itself.
    torch._export.utils._materialize_cpp_cia_ops = functools.cache(torch._export.utils._materialize_cpp_cia_ops)
    gc.freeze()
    outcomes = read_log(options.log) if options.resume else {}
    settled = {case for case, old in outcomes.items() if not (old.failures or (options.retry_refused and old.refused))}
    pending = [case for case in cases if case not in settled]
    options.log.parent.mkdir(parents=True, exist_ok=True)
    with options.log.open("a" if options.resume else "w") as log:
        for done, (case, outcome, seconds) in enumerate(run_isolated(pending, options), 1):
            outcomes[case] = outcome
            record = {"case": case, "outcome": dataclasses.asdict(outcome), "seconds": round(seconds, 2)}
            print(json.dumps(record), file=log, flush=True)
            if sys.stderr.isatty():
                print(f"\r\033[K{done}/{len(pending)} {' '.join(case)}", end="\r", file=sys.stderr)
    sys.exit(1 if report({case: outcomes[case] for case in cases}) else 0)


main()
