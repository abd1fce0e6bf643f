"""The life of a native model among threads, signal handlers and forks."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator

from ..errors import ProgramError
from . import library as c

_handles: weakref.WeakSet[Handle] = weakref.WeakSet()


def _let_signal_handlers_run(raised: list[BaseException], cancel: Callable[[], None]) -> Iterator[None]:
    """The native runtime advances this during a long call, and Python then runs the handlers of pending signals.

    ctypes would drop an exception that left a callback, and a handler can raise on a function's very first line. A
    generator resumes inside its `try`.
    """
    try:
        while True:
            yield
    except GeneratorExit:
        return
    except BaseException as error:
        raised += [error]  # not a call, after which the handler of a second signal could run
        cancel()
    while True:
        yield


class Handle:
    """Owns a native model, and the bytes that it reads, until it is closed or nothing refers to it.

    Its user holds `lock` and sets `busy`. A thread that gets the lock and finds it busy is running a signal handler,
    which has interrupted that same thread's use of the model.
    """

    def __init__(self, address: int | None, memory: object) -> None:
        self.lock = threading.RLock()
        self.busy = False
        self.closing = False
        """Whether a signal handler has closed it. The use that was interrupted then frees it."""
        self.raised: list[BaseException] = []
        """What a signal handler has raised during the running call."""
        self.watched_thread: int | None = None
        """The thread for which `watch` was last called."""
        self._address, self._memory = address, memory
        self._watcher: object = None
        self._cancel = functools.partial(c.library().edgeling_cancel, address)
        self._free = weakref.finalize(self, c.library().edgeling_free, address)
        self._free.atexit = False  # a daemon thread may still be running the model
        _handles.add(self)

    def address(self) -> int:
        """Valid during a turn."""
        if self._address is None:
            raise ProgramError("the model is closed. Load it again.")
        return self._address

    def refuse_reentry(self) -> ProgramError:
        return ProgramError(
            "the model is in use by the code that this signal handler interrupted. Use it once that has returned, or "
            "load the file twice."
        )

    @contextlib.contextmanager
    def turn(self) -> Iterator[int]:
        """Gives the address. `Method.run_flat` does the same in line, to save a microsecond."""
        with self.lock:
            if self.busy:
                raise self.refuse_reentry()
            try:
                self.busy = True
                yield self.address()
            finally:
                self.busy = False
                if self.closing:
                    self.close()

    @contextlib.contextmanager
    def running(self) -> Iterator[int]:
        """A turn in which the model runs. What a signal handler raises ends the run, and is raised afterwards."""
        with self.turn() as address:
            try:
                if self.watched_thread != threading.get_ident():
                    self.watch()
                yield address
            finally:
                if self.raised:
                    raise self.take_raised() from None
            if self.closing:
                raise ProgramError("a signal handler closed the model during the call. Load it again.")

    def watch(self) -> None:
        """Prepare for calls from this thread. Only the main thread runs signal handlers, so only its calls pause."""
        watcher = None
        if threading.current_thread() is threading.main_thread():
            pauses = _let_signal_handlers_run(self.raised, self._cancel)
            next(pauses)
            watcher = c.Watcher(pauses.send)  # type: ignore[attr-defined]  # it is sent the user data, None
        earlier = self._watcher  # alive until the runtime has forgotten it
        self.watched_thread, self._watcher = None, (earlier, watcher)
        c.library().edgeling_watch(self.address(), watcher, None)
        self.watched_thread, self._watcher = threading.get_ident(), watcher

    def guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        """For a callback from a call. What it raises, as on Ctrl-C, ends the call, where ctypes would drop it."""

        def call(*arguments: object) -> None:
            try:
                callback(*arguments)
            except BaseException as error:
                self.raised.append(error)
                self._cancel()

        return call

    def take_raised(self) -> BaseException:
        self.watched_thread = None  # that watcher catches nothing more
        first = self.raised[0]
        self.raised.clear()
        return first

    def close(self) -> None:
        with self.lock:
            if not self.busy:
                self._address = None
                self._free()
                self._memory = None
            elif self._address is not None:
                self.closing = True
                self._cancel()

    def _after_fork(self) -> None:
        self.watched_thread = None  # the thread that forked is now the main one
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            # Its holder was left behind. If that thread was inside the runtime, the runtime refuses further calls.
            self.lock, self.busy = threading.RLock(), False


def _after_fork() -> None:
    for handle in _handles:
        handle._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
