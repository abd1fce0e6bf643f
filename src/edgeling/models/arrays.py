"""A model's inputs from files: .npy and .npz, images, and whatever its task takes."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..devices.outline import MethodOutline
from ..errors import InputError
from ..format.container import Chunk
from ..format.task import Parts, read_parts
from ..runtime import Port
from ..tasks.files import kind_of_file
from ..tasks.requests import request_for
from ..tasks.steps import Steps
from .classifier import NO_TASK_CURE, Classifier, describe_ports, is_channels_last
from .images import IMAGE_SUFFIXES
from .preprocessing import Preprocessing

ARRAY_SUFFIXES = frozenset({".npy", ".npz"})
MAX_NPZ_BYTES = 8 << 30
_NUMERIC_KINDS = "biufc"  # NumPy's letters for booleans, signed and unsigned integers, floats and complex numbers.


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES


def _as_port_takes(array: np.ndarray, port: Port) -> Any:
    """An input that is a Python number or a string is saved as an array of one item."""
    return array.item() if port.kind != "tensor" and array.size == 1 else array


class InputReader:
    """Reads one call's inputs, in the order of the ports."""

    def __init__(self, ports: tuple[Port, ...], classifier: Classifier, task: Parts | None = None) -> None:
        """A task makes the inputs of `forward`, so give it only with that method's ports."""
        self.ports = ports
        self._task = task
        self._classifier = classifier

    def calls(self, paths: Sequence[Path]) -> list[Sequence[Path]]:
        """Each file is a call, except that a model with several inputs takes one .npy for each."""
        if not paths:
            return [paths]
        if len(self.ports) != 1 and all(path.suffix.lower() == ".npy" for path in paths):
            return [paths]
        return [[path] for path in paths]

    def read(self, paths: Sequence[Path]) -> list[Any]:
        if len(paths) == 1 and not is_array_file(paths[0]):
            return self._prepared(paths[0])
        title = ", ".join(map(str, paths)) or "no input"
        if any(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
            raise InputError(f"{title}: one call takes one image, or else .npy or .npz files.")
        arrays = [array for path in paths for array in self._arrays(path)]
        if len(arrays) != len(self.ports):
            raise InputError(
                f"{title}: {len(arrays)} array(s), but the model takes "
                f"{len(self.ports)} ({self._names}). Give one .npy for each input, or an .npz with those names."
            )
        for array, port in zip(arrays, self.ports, strict=True):
            if port.kind == "tensor" and array.dtype.kind not in _NUMERIC_KINDS:
                raise InputError(
                    f"{title}: input '{port.name}' holds {array.dtype}, not numbers. Save it as {port.dtype}."
                )
        return [_as_port_takes(array, port) for array, port in zip(arrays, self.ports, strict=True)]

    def _prepared(self, path: Path) -> list[np.ndarray]:
        """Of a long sound, the first window."""
        if self._task:
            return self._steps.inputs(request_for(self._task.kind, path))[0]
        if (kind := kind_of_file(path)) not in (None, "image"):
            raise InputError(
                f"{path} is a {kind}, but the file has no task, and takes {describe_ports(self.ports)}. {NO_TASK_CURE}"
            )
        return [self.stack([self.preprocessing(path)] * self.batch)]

    @cached_property
    def _steps(self) -> Steps:
        assert self._task
        return Steps(self._task)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return self._classifier.preprocessing_for(self.ports)

    def stack(self, images: list[np.ndarray]) -> np.ndarray:
        """From what `preprocessing` gives to the input's dtype and order of dimensions."""
        port, batch = self.ports[0], np.stack(images)
        if is_channels_last(port):
            batch = batch.transpose(0, 2, 3, 1)
        if port.dtype == "uint8":
            batch = batch.round()
        return np.ascontiguousarray(batch, port.dtype if port.dtype in ("float16", "float64", "uint8") else "float32")

    @property
    def batch(self) -> int:
        """How many images a call takes."""
        return 1 if self.ports[0].dynamic else self.ports[0].shape[0]

    @property
    def _names(self) -> str:
        return ", ".join(port.name for port in self.ports)

    def _arrays(self, path: Path) -> list[np.ndarray]:
        try:
            # Mapped, so that a header's claim of a huge shape is refused before memory is spent.
            loaded = np.load(path, mmap_mode="c")
            if isinstance(loaded, np.ndarray):
                return [loaded]
            with loaded:
                if sum(entry.file_size for entry in loaded.zip.infolist()) > MAX_NPZ_BYTES:
                    raise InputError(f"{path} unpacks to over {MAX_NPZ_BYTES >> 30} GiB. Give .npy files.")
                return [np.asarray(loaded[key]) for key in self._keys(path, loaded.files)]
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}.") from None
        except InputError:
            raise
        except Exception:  # NumPy parses a header as Python, and its parsers and zipfile's raise many kinds.
            raise InputError(
                f"{path} is damaged, or holds more than plain arrays. Write it with numpy.save or numpy.savez."
            ) from None

    def _keys(self, path: Path, keys: list[str]) -> list[str]:
        """The keys of an .npz file, in the order of the ports."""
        names = [port.name for port in self.ports]
        unnamed = [f"arr_{index}" for index in range(len(keys))]  # As numpy.savez calls them.
        for order in (names, unnamed):
            if set(order) <= set(keys):
                return order
        if len(keys) == len(names) == 1:
            return keys
        raise InputError(
            f"{path} holds {', '.join(keys)}, but the model's inputs are {self._names}. "
            "Save the arrays under those names, or without names in that order."
        )


def reader_for(file: str | os.PathLike[str] | Chunk, method: MethodOutline, metadata: Mapping[str, Any]) -> InputReader:
    task = read_parts(file) if method.name == "forward" else None
    return InputReader(method.inputs, Classifier.from_metadata(metadata), task)
