"""The backend's compile specs."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...errors import ExportError
from .socs import SOCS, Soc, find_soc

_SWITCHES = ("linear_to_conv", "expand_broadcast", "shared_buffer")
_WORDS = {True: b"yes", False: b"no"}


@dataclass(frozen=True)
class Settings:
    soc: Soc = SOCS["SM8650"]
    linear_to_conv: bool = True
    expand_broadcast: bool = True
    shared_buffer: bool = False

    def to_specs(self) -> dict[str, bytes]:
        return {"soc": self.soc.name.encode()} | {name: _WORDS[bool(getattr(self, name))] for name in _SWITCHES}

    @staticmethod
    def from_specs(specs: Mapping[str, bytes]) -> "Settings":
        switches = {key: value for key, value in specs.items() if key != "soc"}
        for key, value in switches.items():
            if key not in _SWITCHES or value not in _WORDS.values():
                raise ExportError(
                    f"target 'qualcomm' cannot take the compile spec {key!r} = {value!r}. It has 'soc', and "
                    f"{', '.join(map(repr, _SWITCHES))}, which are b'yes' or b'no'."
                )
        soc = find_soc(specs["soc"].decode(errors="replace")) if "soc" in specs else Settings.soc
        return Settings(soc, **{key: value == b"yes" for key, value in switches.items()})
