"""Reading and writing .pte files."""

from . import records
from .atomic import write_atomically
from .container import MANIFEST_KEY, SIGNATURE_KEY, ProgramFile, read_containers, read_program, write_program

__all__ = [
    "MANIFEST_KEY",
    "SIGNATURE_KEY",
    "ProgramFile",
    "read_containers",
    "read_program",
    "records",
    "write_atomically",
    "write_program",
]
