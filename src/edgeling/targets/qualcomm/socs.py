"""The chips that can be compiled for."""

from dataclasses import dataclass

from ...errors import ExportError


@dataclass(frozen=True)
class Soc:
    name: str
    model: int
    """Qualcomm's number for it. The compiler only warns of one that it does not know."""
    hexagon: int
    """The version of its NPU, which picks the libraries that a device needs."""


_SOCS = (
    Soc("SM8350", 30, 68),
    Soc("SM8450", 36, 69),
    Soc("SM8475", 42, 69),
    Soc("SM8550", 43, 73),
    Soc("SM8650", 57, 75),
    Soc("SM8750", 69, 79),
    Soc("SM8845", 97, 81),
    Soc("SM8850", 87, 81),
    Soc("SC8380XP", 60, 73),
    Soc("QCM6490", 93, 68),
    Soc("QCS9100", 77, 73),
    Soc("SA8255", 52, 73),
    Soc("SA8295", 39, 68),
    Soc("SA8797", 72, 81),
    Soc("SSG2115P", 46, 73),
    Soc("SSG2125P", 58, 73),
    Soc("SXR1230P", 45, 73),
    Soc("SXR2230P", 53, 69),
    Soc("SXR2330P", 75, 79),
)
SOCS = {soc.name: soc for soc in _SOCS}


def find_soc(name: object) -> Soc:
    if not isinstance(name, str) or name.strip().upper() not in SOCS:
        raise ExportError(f"there is no known SoC {name!r}. Choose from: {', '.join(SOCS)}.")
    return SOCS[name.strip().upper()]
