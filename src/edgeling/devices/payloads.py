"""What a program's delegates need on a device."""

from importlib.metadata import entry_points

from ..format import read_program
from . import qualcomm_payload
from .device import Payload, Platform, ProgramSource, Setup

_ENTRY_POINTS = "edgeling.payloads"
"""Each is named for a delegate, and is a function from a Platform to a Payload."""


def gather_payload(program: ProgramSource, setup: Setup, platform: Platform) -> Payload:
    """The caller's own comes last, so that its settings win. The runner names a delegate that nothing provides."""
    file = read_program(program)
    delegates = [delegate for plan in file.program.plans for delegate in plan.delegates]
    names = dict.fromkeys(delegate.id for delegate in delegates)
    parts = [entry.load()(platform) for name in names for entry in entry_points(group=_ENTRY_POINTS, name=name)]
    own = setup.payload(platform)
    # A caller who brings the plug-in brings its libraries too.
    if "qualcomm" in names and not any(path.name == "libedgeling_qualcomm.so" for path in own.plugins):
        parts.append(qualcomm_payload.payload(platform, [file.blob(d) for d in delegates if d.id == "qualcomm"]))
    parts.append(own)
    return Payload(
        tuple(path for part in parts for path in part.plugins),
        tuple(path for part in parts for path in part.libraries),
        {key: value for part in parts for key, value in part.options.items()},
        {key: value for part in parts for key, value in part.environment.items()},
    )


def _placed(text: str, folder: str) -> str:
    return text.replace("{folder}", folder)


def runner_arguments(payload: Payload, folder: str) -> list[str]:
    pairs = [("--plugin", f"{folder}/{plugin.name}") for plugin in payload.plugins]
    pairs += [("--option", f"{key}={_placed(value, folder)}") for key, value in payload.options.items()]
    return [word for pair in pairs for word in pair]


def runner_variables(payload: Payload, folder: str) -> dict[str, str]:
    return {name: _placed(value, folder) for name, value in payload.environment.items()}
