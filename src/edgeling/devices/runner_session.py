"""A session on any device that executes `edgeling-run`."""

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DeviceError, InputError, ProgramError
from ..format.task import Kind
from ..tasks.answers import answer_of
from ..tasks.requests import ImageRequest, Request
from ..tasks.steps import Reply
from .cross_build import build_runner
from .device import Call, Measurement, Payload, Platform, ProgramSource, Setup, refusal_of
from .outline import Outline
from .process import Finished, call_timeout
from .runner_files import INPUT_LIST, INPUTS, OUTPUTS, read_report, write_case, write_request

log = logging.getLogger(__name__)

_BATCH_BYTES, _BATCH_CALLS = 64 << 20, 256
_REFUSED = 2
# By the device's numbers, which are Linux's. The host may have others, or none.
_SIGKILL = 9
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV"}
_LAST_SIGNAL = 64

Execute = Callable[[list[str], Path], Finished]
"""Runs the runner on the program with further arguments, as if in a folder of the host that holds INPUTS. After a
success that folder holds OUTPUTS too."""


def choose_runner(platform: Platform, payload: Payload) -> Path:
    if chosen := os.environ.get("EDGELING_RUNNER"):
        if not os.path.isfile(chosen):
            raise DeviceError(f"EDGELING_RUNNER is '{chosen}', which is not a file. Give the path of edgeling-run.")
        return Path(chosen).absolute()
    # The static runner for Linux also runs in Android's shell, but cannot load plug-ins.
    can_build = platform.system == "linux" or (platform.system == "android" and not payload.plugins)
    if not can_build:
        tool = "the NDK, since this program needs plug-ins" if platform.system == "android" else "CMake"
        raise DeviceError(
            f"Edgeling cannot build this runner for {platform.system}. Build it with {tool}, and set EDGELING_RUNNER "
            "to its path."
        )
    return build_runner(platform.machine, dynamic=bool(payload.plugins))


@contextlib.contextmanager
def program_file(program: ProgramSource) -> Iterator[Path]:
    if isinstance(program, str | os.PathLike):
        yield Path(program).absolute()
        return
    with tempfile.TemporaryDirectory(prefix="edgeling-") as folder:
        (path := Path(folder, "model.pte")).write_bytes(program)
        yield path


class RunnerSession:
    def __init__(self, device: str, outline: Outline, setup: Setup, execute: Execute) -> None:
        if setup.threads is not None and not 1 <= setup.threads <= 256:
            raise InputError(f"threads must be from 1 to 256, or None for the default, but is {setup.threads!r}.")
        self.outline, self._device, self._execute = outline, device, execute
        self._warned: set[str] = set()
        self._options = ["--output", OUTPUTS, "--watchdog", str(call_timeout())]
        for option, value in (("--threads", setup.threads), ("--memory-limit", setup.memory_limit)):
            if value is not None:
                self._options += [option, str(value)]

    def run(self, calls: Iterable[Call]) -> Iterator[list[Any]]:
        for batch in self._batches(calls):
            for case in self._report(batch)["cases"]:
                yield [output["value"] for output in case["outputs"]]

    def measure(self, call: Call, runs: int | None = None, *, by_instruction: bool = False) -> Measurement:
        options = ["--runs", str(runs or "auto")]
        if by_instruction:
            options.append("--profile")
        report = self._report([call], *options)
        (case,) = report["cases"]
        return Measurement(
            runs=np.array(case["run_ns"]),
            by_instruction=np.array(case["instruction_ns"], np.int64) if by_instruction else None,
            load=report["load_ns"],
            first_run=case["first_ns"],
            threads=report["threads"],
            instruction_set=report["instruction_set"],
            memory=report["memory"],
        )

    def observe(self, call: Call) -> dict[int, list[np.ndarray]]:
        (case,) = self._report([call], "--observe")["cases"]
        results: dict[int, list[np.ndarray]] = {}
        # An instruction in a loop is listed each time that it ran, and its file holds the last result.
        by_file = {entry["file"]: entry for entry in case["results"]}
        for entry in by_file.values():
            results.setdefault(entry["instruction"], []).append(entry["value"])
        return results

    def generate(
        self, prompt: Iterable[int], image: ImageRequest | None, stop_texts: Sequence[str], options: list[str]
    ) -> dict[str, Any]:
        """The report of a language model's continuation of these token ids."""
        # A file carries any text unchanged, which not every device's shell does. The runner drops the byte order mark.
        files = {f"{INPUTS}/stop_{number}.txt": text.encode("utf-8-sig") for number, text in enumerate(stop_texts)}
        stops = [word for name in files for word in ("--stop-file", name)]
        if image:
            frame = image.frame
            if frame.rotation or frame.format not in ("rgb", "rgba", "grey"):
                raise InputError("a device takes an image as upright rgb, rgba or grey pixels. Convert the frame.")
            files[f"{INPUTS}/image.raw"] = frame.pixels.tobytes()
            options = [*options, "--image", f"{INPUTS}/image.raw:[{','.join(map(str, frame.pixels.shape))}]"]
        return self._report([], *options, *stops, prompt=",".join(map(str, prompt)), files=files)

    def replies(self, kind: Kind, requests: Iterable[Request]) -> Iterator[Reply]:
        """From the file's task. The requests are those that files give: upright RGB, and float32 samples."""
        stream = iter(requests)
        output_bytes = sum(4 * int(np.prod(port.shape)) for port in self.outline.method().outputs)
        while True:
            batch: list[Request] = []
            size = 0
            while size < _BATCH_BYTES and len(batch) < _BATCH_CALLS and (request := next(stream, None)):
                batch.append(request)
                size += output_bytes + request.nbytes
            if not batch:
                return
            for request, case in zip(batch, self._report(batch, "--task")["cases"], strict=True):
                found = case["embedding"]["value"] if "embedding" in case else case["answer"]
                found = found | {"mask": case["mask"]["value"]} if "mask" in case else found
                yield Reply(answer_of(kind, request, found), [output["value"] for output in case["outputs"]])

    def _batches(self, calls: Iterable[Call]) -> Iterator[list[Call]]:
        """State ends with the runner's process, so a batch can end only where a call resets it."""
        batch: list[Call] = []
        size = 0
        for call in calls:
            if call.reset and (size >= _BATCH_BYTES or len(batch) >= _BATCH_CALLS):
                yield batch
                batch, size = [], 0
            batch.append(call)
            size += sum(getattr(value, "nbytes", 0) for value in call.inputs)
            size += sum(4 * int(np.prod(port.shape)) for port in self.outline.method(call.method).outputs)
        if batch:
            yield batch

    def _report(
        self, calls: Sequence[Call | Request], *options: str, prompt: str = "", files: Mapping[str, bytes] | None = None
    ) -> dict[str, Any]:
        """A fresh folder for each execution, so that no output can be an earlier one's."""
        with tempfile.TemporaryDirectory(prefix="edgeling-") as name:
            folder = Path(name)
            (folder / INPUTS).mkdir()
            for path, content in (files or {}).items():
                (folder / path).write_bytes(content)
            lines = []
            for number, call in enumerate(calls):
                try:
                    lines.append(self._write(folder, number, call))
                except InputError as error:
                    raise refusal_of(call, error) from None
            (folder / INPUT_LIST).write_bytes((prompt or "\n".join(lines)).encode())
            given = ["--tokens", f"@{INPUT_LIST}"] if prompt else ["--inputs", INPUT_LIST]
            finished = self._execute([*given, *self._options, *options], folder)
            if finished.code != 0:
                raise self._failure(finished, calls)
            for warning in set(re.findall(r"^warning: (.*)", finished.text, re.MULTILINE)) - self._warned:
                log.warning(f"{self._device}: {warning}")
                self._warned.add(warning)
            return read_report(folder, len(calls))

    def _write(self, folder: Path, number: int, call: Call | Request) -> str:
        if isinstance(call, Call):
            return write_case(folder, number, self.outline.method(call.method), call.inputs, call.reset)
        return write_request(folder, number, call)

    def _failure(self, finished: Finished, calls: Sequence[Call | Request]) -> Exception:
        code = finished.code or 0
        refusal = re.search(r"^(program |input |)error: (?:case (\d+): )?(.*)", finished.text, re.MULTILINE | re.DOTALL)
        if code == _REFUSED and refusal:
            blame, case, text = refusal[1], refusal[2], refusal[3].strip()
            if blame == "input ":
                is_known = case and int(case) < len(calls)
                return refusal_of(calls[int(case)], text) if is_known else InputError(text)
            return (ProgramError if blame else DeviceError)(f"{self._device}: {text}")
        words = f" It said: {finished.last_words}." if finished.last_words else ""
        number = -code if code < 0 else code - 128  # How Python, and how a shell, reports a signal.
        if number == _SIGKILL:
            return DeviceError(f"{self._device}: the runner was killed, most likely for want of memory. Free some.")
        if 1 <= number <= _LAST_SIGNAL:
            name = _SIGNALS.get(number, f"signal {number}")
            return DeviceError(
                f"{self._device}: the runner crashed with {name}.{words} Check that its "
                "plug-ins are built for this device. EDGELING_MAX_ISA=generic rules out the tuned kernels."
            )
        return DeviceError(
            f"{self._device}: the runner did not start, or ended with code {code}.{words} Check that it is built for "
            "this device, and that EDGELING_DEVICE_DIR names a folder in which programs may run."
        )
