"""Checked reading of a model's JSON settings."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import ExportError


@dataclass(frozen=True)
class Settings:
    """A key whose value is null counts as absent."""

    values: Mapping[str, Any]
    origin: str
    """How a message names them, as `params.json`."""

    @staticmethod
    def read(path: Path) -> "Settings":
        try:
            values = json.loads(path.read_bytes())
        except OSError as error:
            raise ExportError(f"cannot read '{path}': {error.strerror}. Check the path.") from error
        except (ValueError, RecursionError) as error:
            raise ExportError(f"'{path}' is not JSON: {error}. Correct it, or copy it again.") from error
        if not isinstance(values, dict):
            raise ExportError(f"'{path}' must hold one JSON object. Check that it is the right file.")
        return Settings(values, str(path))

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.values.get(key) is None else self.values[key]

    def invalid(self, key: str, wanted: str) -> ExportError:
        if self.get(key) is None:
            return ExportError(f"{self.origin} lacks '{key}'. Add it, as {wanted}.")
        return ExportError(f"'{key}' in {self.origin} is {self.values[key]!r:.60}, but must be {wanted}. Correct it.")

    def unsupported(self, key: str, cure: str = "Choose a model without it.") -> ExportError:
        return ExportError(f"{self.origin} sets '{key}' to {self.values[key]!r:.60}, which is not implemented. {cure}")

    def count(self, key: str, default: int | None = None) -> int:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < 2**31 or value != int(value):
            raise self.invalid(key, "a positive whole number")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < math.inf:
            raise self.invalid(key, "a positive number")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        if (value := self.get(key, default)) not in (True, False):
            raise self.invalid(key, "true or false")
        return bool(value)
