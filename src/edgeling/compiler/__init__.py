"""The compiler's public face, which `edgeling` imports on first use."""

from ..frontend import Example, trace
from .edge import EdgeProgram, to_backend, to_edge
from .pipeline import export
from .program import Program

__all__ = ["EdgeProgram", "Example", "Program", "export", "to_backend", "to_edge", "trace"]
