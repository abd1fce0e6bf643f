"""A folder of calibration samples."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..format.task import Kind
from ..runtime import Port
from ..tasks.files import SUFFIXES, kind_of_file, read_text
from ..tasks.requests import Request, request_for
from .arrays import ARRAY_SUFFIXES, InputReader, is_array_file
from .images import find_files

log = logging.getLogger(__name__)
FIRST_CALLS = 8
_CURE = "Give a folder of images, texts or sounds, or of one .npy or .npz per sample."


def calibration_files(folder: Path) -> list[Path]:
    """Of every kind. One text file may stand for a folder, since each of its lines is a sample."""
    if folder.is_file() and kind_of_file(folder) == "text":
        return [folder]
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. {_CURE}")
    if not (files := list(find_files(folder, ARRAY_SUFFIXES.union(*SUFFIXES.values())))):
        raise InputError(f"{folder} holds no calibration data. {_CURE}")
    return files


def files_for(takes: str, files: list[Path], folder: Path) -> list[Path]:
    """The arrays, or the files of the kind that the model takes: image, text or sound."""
    arrays = [path for path in files if is_array_file(path)]
    others = [path for path in files if kind_of_file(path) == takes]
    if not (arrays or others):
        raise InputError(
            f"{folder} holds no calibration data for this model, which needs {takes}s, or one .npy or .npz per sample. "
            "Give a folder of those."
        )
    if not (arrays and others):
        return arrays or others
    # The rarer kind is a stray: a plot beside arrays, or a table of labels beside images.
    kind, chosen = ("arrays", arrays) if len(arrays) >= len(others) else (f"{takes}s", others)
    log.warning(f"{folder} holds both {takes}s and arrays. Using the {kind}.")
    return chosen


def read_requests(files: Iterable[Path], kind: Kind) -> Iterator[Request]:
    """What a task is asked, one at a time. An unreadable file is named and passed over."""
    read = 0
    for path in files:
        try:
            lines = filter(str.strip, read_text(path).split("\n")) if kind.takes == "text" else None
            requests = [request_for(kind, each, truncate=True) for each in ([path] if lines is None else lines)]
        except InputError as error:
            log.warning(str(error))
            continue
        read += len(requests)
        yield from requests
    if not read:
        raise InputError(f"none of the calibration's {kind.takes}s can be read. {_CURE}")


def read_samples(files: Iterable[Path], reader: InputReader) -> Iterator[list[Any]]:
    """Each file's flat inputs, one at a time. An unreadable image is named and passed over."""
    read = unreadable = 0
    for path in files:
        if is_array_file(path):
            values = reader.read([path])
            if any(np.isnan(value).any() for value in values if np.asarray(value).dtype.kind == "f"):
                raise InputError(f"the calibration sample {path} holds NaN. Remove or repair it.")
        else:
            preprocess = reader.preprocessing
            try:
                values = [reader.stack([preprocess(path)] * reader.batch)]
            except InputError as error:
                log.warning(str(error))
                unreadable += 1
                continue
        read += 1
        yield values
    if not read:
        raise InputError(f"none of the {unreadable} calibration images can be read. {_CURE}")
    if unreadable:
        log.warning(f"Calibrated on {read} images. {unreadable} could not be read.")


def first_calls(files: list[Path], reader: InputReader) -> list[list[Any]]:
    """A few samples as a program takes them. Calibration also accepts a sample with no batch, or with a larger one."""
    calls: list[list[Any]] = []
    for path in files:
        with contextlib.suppress(InputError):  # `read_samples` has warned of this file already.
            values = zip(reader.read([path]), reader.ports, strict=True)
            calls.append([_with_batch(value, port) if port.shape else value for value, port in values])
        if len(calls) == FIRST_CALLS:
            break
    return calls


def _with_batch(value: np.ndarray, port: Port) -> np.ndarray:
    """Adds a missing batch dimension, or cuts a batch down to the port's."""
    return value[None] if value.ndim < len(port.shape) else value[: port.shape[0]]
