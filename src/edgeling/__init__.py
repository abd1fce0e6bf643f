"""Take a PyTorch model to an edge device, and show that the answers still match.

`load` needs NumPy alone. The compiler, and torch with it, is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import DeviceError, EdgelingError, ExportError, InputError, ProgramError
from .runtime import Model, load

if TYPE_CHECKING:
    from .compiler import EdgeProgram, Example, Program, export, to_backend, to_edge, trace

__all__ = [
    "DeviceError",
    "EdgeProgram",
    "EdgelingError",
    "Example",
    "ExportError",
    "InputError",
    "Model",
    "Program",
    "ProgramError",
    "export",
    "load",
    "to_backend",
    "to_edge",
    "trace",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in (*__all__, "devices", "devtools", "ir", "language", "partition", "quantize", "targets"):
        raise AttributeError(f"module 'edgeling' has no attribute '{name}'")
    try:
        module = importlib.import_module(f"{__name__}.{'compiler' if name in __all__ else name}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"edgeling.{name} needs {error.name}, which is not installed. Install Edgeling with its dependencies.",
            name=error.name,
        ) from error
    return getattr(module, name) if name in __all__ else module


def __dir__() -> list[str]:
    return __all__
