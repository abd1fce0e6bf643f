"""Where the native loop runs: in this process, or in the runner on a device."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ..errors import DeviceError, ProgramError
from ..format.language import Language
from .request import Request

if TYPE_CHECKING:
    from ..devices import Session

StopReason = Literal["stop_token", "stop_text", "max_tokens", "context_full", "cancelled"]
"""In the order of `edgeling_ending`, from 1 on."""


@dataclass(frozen=True)
class Step:
    token: int | None
    """None for a stop token, and where the step chose none."""
    piece: str
    seconds: float | None
    """None where the step chose no token. The first one's include the prompt."""
    reused_tokens: int = 0
    stop_reason: StopReason | None = None
    """Only the last step has one."""
    unfinished_thinking: bool = False


@dataclass(frozen=True)
class Steps:
    """A generation that has been started."""

    prompt_tokens: list[int]
    has_text: bool
    each: Iterator[Step]
    """The work is done while it is iterated."""
    cancel: Callable[[], None]


class Engine(Protocol):
    vocabulary: int

    @property
    def turn(self) -> contextlib.AbstractContextManager[Any]:
        """While one thread holds it, no other generates."""

    def start(self, request: Request) -> Steps: ...


class RunnerEngine:
    """The runner does the whole loop, since a round trip to a device takes longer than a token."""

    def __init__(self, session: Session, device: str, language: Language) -> None:
        from ..devices.runner_session import RunnerSession

        if not isinstance(session, RunnerSession):
            raise DeviceError(f"{device} does not run edgeling-run, so it cannot generate. Choose another device.")
        self._session = session
        self._has_text = language.native_tokenizer
        outputs = session.outline.method("decode" if language.source_context else "forward").outputs
        if [len(port.shape) for port in outputs] != [2]:
            raise ProgramError("the file is damaged: its method is not a language model's. Export or copy it again.")
        self.vocabulary: int = outputs[0].shape[1]
        self.turn = threading.RLock()

    def start(self, request: Request) -> Steps:
        cancelled = threading.Event()
        prompt = list(request.prompt)
        return Steps(prompt, self._has_text, self._steps(request, prompt, cancelled), cancelled.set)

    def _steps(self, request: Request, prompt: list[int], cancelled: threading.Event) -> Iterator[Step]:
        if cancelled.is_set():
            yield Step(None, "", None, stop_reason="cancelled")
            return
        with self.turn:
            report = self._session.generate(request.prompt, request.image, request.stop_texts, _runner_options(request))
        prompt[:] = report["prompt_tokens"]  # Only the runner knows the tokens of an image.
        for token, nanoseconds in zip(report["tokens"], report["token_ns"], strict=True):
            yield Step(None if token == report["stop_token"] else token, "", nanoseconds / 1e9)
        yield Step(None, report["text"] or "", None, 0, report["stop_reason"], report["unfinished_thinking"])


def _runner_options(request: Request) -> list[str]:
    sampling = request.sampling
    values = {
        "--max-tokens": 2**63 - 1 if request.max_tokens is None else int(request.max_tokens),
        "--repetition-penalty": float(sampling.repetition_penalty),
        "--temperature": float(sampling.temperature),
        "--top-k": int(sampling.top_k),
        "--top-p": float(sampling.top_p),
        "--min-p": float(sampling.min_p),
        "--seed": int(sampling.seed),
    }
    options = [word for name, number in values.items() for word in (name, repr(number))]
    if request.stop_tokens:
        options += ["--stop-tokens", ",".join(map(str, request.stop_tokens))]
    flags = {"--ignore-eos": request.ignore_eos, "--chat": request.is_chat}
    return options + [name for name, is_set in flags.items() if is_set]
