"""A task on a device, and the labelled data that it is measured on."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ...devices import Session
from ...devices.replies import replies
from ...errors import InputError
from ...format.task import Parts
from ...tasks.requests import Request, request_for

log = logging.getLogger(__name__)

Truth = TypeVar("Truth")


@dataclass(frozen=True)
class Measured:
    figures: dict[str, Any]
    """For JSON. The task's usual one comes first."""
    line: str


@dataclass
class Trial:
    session: Session
    task: Parts
    data: Path
    annotations: Path | None = None
    limit: int | None = None
    """It counts the samples that can be read."""
    watch: Callable[[Iterable[Any], int], Iterable[Any]] = lambda samples, _: samples
    """Wraps the samples as they are read, as a progress bar does."""
    unreadable: list[Path] = field(default_factory=list)

    def answers(self, samples: Sequence[tuple[Any, Truth]], **options: Any) -> Iterator[tuple[Any, Request, Truth]]:
        """Each sample is an input and what is true of it. An input's file that cannot be read is named and left out."""

        def readable() -> Iterator[tuple[Request, Truth]]:
            for given, truth in self.watch(samples, min(len(samples), self.limit or len(samples))):
                try:
                    text, pair = given if isinstance(given, tuple) else (given, None)
                    yield request_for(self.task.kind, text, pair=pair, **options), truth
                except InputError as error:
                    log.warning(str(error))
                    self.unreadable.append(given)

        waiting: deque[tuple[Request, Truth]] = deque()

        def requests() -> Iterator[Request]:
            for request, truth in itertools.islice(readable(), self.limit):
                waiting.append((request, truth))
                yield request

        for reply in replies(self.session, self.task, requests()):
            yield reply.answer, *waiting.popleft()
        if len(self.unreadable) == len(samples):
            raise InputError(f"none of the {len(samples)} {self.task.kind.takes}s in {self.data} can be read.")
