"""Sending a result to a test rig that waits on a `multiprocessing.connection` listener."""

import contextlib
import json
import logging
import socket
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from ..devices.address import split_address
from ..devices.process import link_timeout
from ..errors import DeviceError

log = logging.getLogger(__name__)
_USAGE = "--report-to HOST:PORT"


def _send(host: str, port: int, message: dict[str, Any]) -> None:
    """As `Client` does, but with a time limit. The listener's `recv` gives the JSON text."""
    try:
        with socket.create_connection((host, port), link_timeout()) as link:
            link.setblocking(True)
            with Connection(link.detach()) as connection:
                connection.send(json.dumps(message))
    except OSError as error:
        raise DeviceError(
            f"cannot report to {host}:{port}: {error.strerror or error}. Start the listener first. "
            f"The report was: {json.dumps(message)}"
        ) from error


@contextlib.contextmanager
def reporting_to(address: str | None) -> Iterator[dict[str, Any]]:
    """Sends what the block puts in the dict or, if it fails, the error."""
    message: dict[str, Any] = {}
    if address is None:
        yield message
        return
    host, port = split_address(address, _USAGE)
    if port is None:
        raise DeviceError(f"'{address}' has no port. Write it as {_USAGE}.")
    try:
        yield message
    except Exception as error:
        try:
            _send(host, port, {"Error": str(error)})
        except DeviceError as failure:
            log.warning(str(failure))
        raise
    _send(host, port, message)
