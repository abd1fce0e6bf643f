"""Fills the cache. Each job has a process of its own, since converters print freely and some crash."""

import multiprocessing
import os
import shutil
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.engines import OURS, engine
from benchmarks.suite import Case

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["benchmarks", "torch", "timm"])


@dataclass(frozen=True)
class Entry:
    """One conversion of one model for one engine."""

    case: Case
    engine: str
    variant: str

    @property
    def folder(self) -> Path:
        return self.case.folder / f"{self.engine}-{self.variant}"

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def failure(self) -> str | None:
        return (self.folder / "outcome").read_text() or None

    def create(self) -> None:
        engine(self.engine).convert(self.case, self.variant, self.folder)
        engine(self.engine).load(self.folder, 1, self.case.inputs())()


def prepare(case: Case, engines: list[str], precision: str, reuse: bool) -> list[Entry]:
    """Converts what the cache lacks. Our own files are written anew unless `reuse` is set."""
    entries = [Entry(case, name, variant) for name in engines for variant in engine(name).variants(case, precision)]
    for entry in entries:
        ensure(entry, again=entry.engine == OURS and not reuse)
    return entries


def ensure_model(case: Case) -> None:
    if not case.ready:
        case.folder.mkdir(parents=True, exist_ok=True)
        if failure := isolated(case.create, case.folder / "model.log"):
            raise SystemExit(f"cannot build {case.name}: {failure}")


def ensure(entry: Entry, again: bool = False) -> None:
    case = entry.case
    ensure_model(case)
    if again or not (entry.folder / "outcome").exists():
        print(f"converting {case.name} for {entry.engine} ({entry.variant})", file=sys.stderr, flush=True)
        shutil.rmtree(entry.folder, ignore_errors=True)
        entry.folder.mkdir()
        (entry.folder / "outcome").write_text(isolated(entry.create, entry.log) or "")


def isolated(job: Callable[[], None], log: Path) -> str | None:
    """Runs the job, and returns why it failed."""
    process = _PROCESSES.Process(target=_logged, args=(job, log))
    process.start()
    process.join()
    if process.exitcode == 0:
        return None
    return log.read_text().strip().splitlines()[-1] if process.exitcode == 1 else f"crashed ({process.exitcode})"


def _logged(job: Callable[[], None], log: Path) -> None:
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        job()
    except Exception as error:
        traceback.print_exc()
        print(f"\n{type(error).__name__}: {' '.join(str(error).split())[:200]}", file=sys.stderr, flush=True)
        os._exit(1)
