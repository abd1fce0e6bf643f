"""The files that `edgeling-run` reads and writes."""

import json
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DeviceError, InputError
from ..format.raw import from_raw, to_raw
from ..runtime import Port
from ..tasks.requests import ImageRequest, Request, TextRequest
from .local import to_numpy
from .outline import MethodOutline

INPUTS, OUTPUTS, INPUT_LIST = "inputs", "outputs", "inputs/list.txt"
_REPORT_VERSION = 1
_SCALARS: dict[str, Any] = {
    "int": numbers.Integral,
    "float": numbers.Real,
    "bool": bool | np.bool_,
    "str": str,
    "none": type(None),
}


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _checked(value: Any, port: Port) -> Any:
    if port.kind != "tensor":
        if not isinstance(value, _SCALARS[port.kind]):
            raise InputError(f"input '{port.name}': expected {port.kind}, but got {type(value).__name__}.")
        return value
    array = np.asarray(to_numpy(value))
    if array.dtype.name != port.dtype and (array.dtype.name, port.dtype) != ("float32", "bfloat16"):
        raise InputError(
            f"input '{port.name}': the dtype is {array.dtype.name}, but the program takes {port.dtype}. "
            f"Convert the input to {port.dtype}."
        )
    return array


def checked_inputs(method: MethodOutline, inputs: Sequence[Any]) -> list[Any]:
    """Raw bytes have no type, so the types are checked here. The runtime checks the rest."""
    if len(inputs) != len(method.inputs):
        names = ", ".join(port.name for port in method.inputs)
        raise InputError(f"expected {len(method.inputs)} inputs ({names}), but got {len(inputs)}.")
    return list(map(_checked, inputs, method.inputs))


def _word(value: Any, port: Port, path: Path) -> str:
    if port.kind in ("str", "none"):
        return _quoted(str(value))
    if port.kind != "tensor":
        return float(value).hex() if port.kind == "float" else str(int(value))
    path.write_bytes(to_raw(value, str(port.dtype)))
    return f"{INPUTS}/{path.name}:[{','.join(map(str, value.shape))}]"


def write_case(folder: Path, number: int, method: MethodOutline, inputs: Sequence[Any], reset: bool) -> str:
    """Writes the raw files, and returns the case's line of the list."""
    inputs = checked_inputs(method, inputs)
    words = [_word(inputs[n], port, folder / INPUTS / f"{number}_{n}.raw") for n, port in enumerate(method.inputs)]
    line = " ".join(["--method", _quoted(method.name), *words])
    return f"--reset {line}" if reset else line


def write_request(folder: Path, number: int, request: Request) -> str:
    """As `write_case`, for a file's task."""

    def saved(name: str, data: bytes, shape: Sequence[int] = ()) -> str:
        (folder / INPUTS / f"{number}.{name}").write_bytes(data)
        return f"{INPUTS}/{number}.{name}" + (f":[{','.join(map(str, shape))}]" if shape else "")

    if isinstance(request, ImageRequest):
        pixels = request.frame.pixels
        return f"--image {saved('raw', pixels.tobytes(), pixels.shape)} --threshold {request.threshold}"
    if isinstance(request, TextRequest):
        pair = "" if request.pair is None else f" --pair-file {saved('pair', request.pair)}"
        return f"--text-file {saved('txt', request.text)}{pair}{' --truncate' * request.truncate}"
    samples = saved("raw", to_raw(request.samples, "float32"), request.samples.shape)
    # The line is split at its spaces, so a language's name is joined up.
    language = f" --language {request.language.replace(' ', '-')}" if request.language else ""
    return f"--audio {samples} --rate {request.rate}{language}{' --translate' * request.translate}"


def read_report(folder: Path, case_count: int) -> dict[str, Any]:
    """report.json, in which each output and result has been given the `value` that its file holds."""
    try:
        report = json.loads((folder / OUTPUTS / "report.json").read_bytes())
        if report["version"] != _REPORT_VERSION or len(report["cases"]) != case_count:
            raise ValueError("it is not the report that was asked for")
        for case in report["cases"]:
            arrays = [case[key] for key in ("mask", "embedding") if key in case]
            for entry in (*case["outputs"], *case["results"], *arrays):
                entry["value"] = _value(entry, (folder / OUTPUTS / Path(entry["file"]).name).read_bytes())
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DeviceError(
            f"the runner's results are missing or incomplete ({error}). Check the device's free space, and that "
            "EDGELING_RUNNER, if it is set, is of this version."
        ) from error
    return report


def _value(entry: dict[str, Any], data: bytes) -> Any:
    if (kind := entry["kind"]) == "tensor":
        return from_raw(bytearray(data), entry["dtype"], entry["shape"])
    if kind in ("str", "none"):
        return data.decode(errors="replace") if kind == "str" else None
    number = from_raw(data, "float64" if kind == "float" else "int64", ()).item()
    return bool(number) if kind == "bool" else number
