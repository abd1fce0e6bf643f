"""A file's task, on any device."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..format.task import Parts
from ..tasks.requests import Request
from ..tasks.steps import Reply, Steps
from .device import Call, Session
from .runner_session import RunnerSession


def replies(session: Session, task: Parts, requests: Iterable[Request]) -> Iterator[Reply]:
    """The runner does the whole job. Elsewhere, as in firmware, the same native steps run here around the model."""
    if isinstance(session, RunnerSession):
        yield from session.replies(task.kind, requests)
        return

    def forward(inputs: Sequence[Any]) -> list[Any]:
        return next(session.run([Call(inputs)]))

    steps = Steps(task)
    for request in requests:
        yield steps.reply(request, forward)
