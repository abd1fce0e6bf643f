"""Every refusal. Its text names the cause and the cure."""


class EdgelingError(Exception):
    """The base of all of Edgeling's errors."""


class ExportError(EdgelingError):
    """A model cannot be compiled as asked."""


class ProgramError(EdgelingError):
    """A file cannot be loaded."""


class InputError(EdgelingError):
    """An input does not fit the program, or the program failed on it."""


class DeviceError(EdgelingError):
    """A device cannot be reached or used."""


def one_line(error: Exception) -> str:
    """Another library's message, short and without its full stop, to stand inside one of ours."""
    return " ".join(str(error).split())[:300].rstrip(".")
