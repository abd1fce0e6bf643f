"""The native loop, on a model in this process."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, get_args

from ..runtime import Model
from ..runtime.library import Error, Options
from ..runtime.model import handle_of
from ..tasks import generation_structs as c
from ..tasks.steps import native_image
from .engines import Step, Steps, StopReason
from .request import Request, Reuse

_STOP_REASONS = (None, *get_args(StopReason))
_REUSES = (None, *get_args(Reuse))


class LocalEngine:
    def __init__(self, model: Model, memory_limit: int | None) -> None:
        self._handle = handle_of(model)
        self._address, self._error = ctypes.c_void_p(), Error()
        options = Options(ctypes.sizeof(Options), memory_limit=int(memory_limit or 0))
        with self._handle.turn() as address:
            self._require(c.native().edgeling_private_language_open(address, options, self._address, self._error))
        self._free = weakref.finalize(self, c.native().edgeling_private_language_close, self._address)
        self._free.atexit = False  # A daemon thread may still be generating.
        # The collector may drop a generation on any thread and at any moment, so it is freed in a later turn.
        self._dropped: collections.deque[Any] = collections.deque()
        # Cancelling takes no turn. This keeps what it uses from being freed meanwhile.
        self._freeing = threading.RLock()
        info = c.native().edgeling_private_language_info(self._address).contents
        self.vocabulary: int = info.vocabulary
        self._has_text = bool(info.takes_text)

    @property
    def turn(self) -> contextlib.AbstractContextManager[Any]:
        return self._handle.lock

    def start(self, request: Request) -> Steps:
        pointer = ctypes.POINTER(c.Generation)()
        given = _native_request(request)
        with self._handle.turn():
            while self._dropped:
                c.native().edgeling_generation_free(self._dropped.pop())
            self._require(c.native().edgeling_private_generate(self._address, given, pointer, self._error))
            generation = pointer.contents
            drop = weakref.finalize(generation, self._dropped.append, pointer)
            prompt = generation.prompt_tokens[: generation.prompt_token_count]

        def cancel() -> None:
            with self._freeing:
                if drop.alive and self._free.alive:
                    c.native().edgeling_generation_cancel(generation)

        return Steps(prompt, self._has_text, self._steps(generation, drop), cancel)

    def close(self) -> None:
        """If a signal handler calls this during a step, the memory is freed once nothing refers to the engine."""
        with self.turn, self._freeing:
            if not self._handle.busy:
                self._free()

    def _steps(self, generation: c.Generation, drop: weakref.finalize) -> Iterator[Step]:
        try:
            while (step := self._step(generation)).stop_reason is None:
                yield step
        finally:
            with self._freeing:
                drop()
        yield step

    def _step(self, generation: c.Generation) -> Step:
        with self._handle.running():
            count, start = generation.token_count, time.perf_counter()
            self._require(c.native().edgeling_generation_next(generation, self._error))
            seconds = time.perf_counter() - start
            token = generation.tokens[count] if generation.token_count > count else None
            return Step(
                token,
                ctypes.string_at(generation.piece, generation.piece_size).decode(),
                seconds if token is not None or generation.stop_token >= 0 else None,
                generation.reused_token_count,
                _STOP_REASONS[generation.ending],
                bool(generation.unfinished_thinking),
            )

    def _require(self, status: int) -> None:
        if status:
            raise self._error.exception(status)


def _native_request(request: Request) -> c.Request:
    sampling = request.sampling
    settings = (sampling.repetition_penalty, sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p)
    return c.Request(
        ctypes.sizeof(c.Request),
        tokens=(ctypes.c_int32 * len(request.prompt))(*request.prompt),
        token_count=len(request.prompt),
        image=ctypes.pointer(native_image(request.image)) if request.image else None,
        is_chat=request.is_chat,
        reuse=_REUSES.index(request.reuse),
        ignore_eos=request.ignore_eos,
        max_tokens=0 if request.max_tokens is None else request.max_tokens or -1,  # In C, 0 is no limit and -1 none.
        stop_tokens=(ctypes.c_int32 * len(request.stop_tokens))(*request.stop_tokens),
        stop_token_count=len(request.stop_tokens),
        stop_texts=(c.String * len(request.stop_texts))(*map(c.String.of, request.stop_texts)),
        stop_text_count=len(request.stop_texts),
        sampling=ctypes.pointer(c.Sampling(ctypes.sizeof(c.Sampling), *settings)),
        seed=sampling.seed,
    )
