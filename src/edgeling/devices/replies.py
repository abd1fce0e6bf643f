"""A file's task, on any device."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..errors import DeviceError
from ..format.task import Parts
from ..tasks.requests import Request
from ..tasks.steps import Reply, Steps, starts_afresh
from .device import Call, Session
from .local import LocalSession
from .runner_session import RunnerSession


def replies(session: Session, task: Parts, requests: Iterable[Request]) -> Iterator[Reply]:
    """The runner does the whole job. Elsewhere, as in firmware, the same native steps run here around the model."""
    if isinstance(session, RunnerSession):
        yield from session.replies(task.kind, requests)
        return

    def run(method: str, inputs: Sequence[Any]) -> list[Any]:
        call = Call(inputs, method, reset=starts_afresh(method))
        if isinstance(session, LocalSession):
            return session.run_next(call)
        if not call.reset:
            raise DeviceError("a simulator keeps no state between a task's calls. Run this file on another device.")
        return next(session.run([call]))

    steps = Steps(task)
    for request in requests:
        yield steps.reply(request, run)
