"""What a file says about its images and its classes."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError, ProgramError
from ..format.metadata import MetadataError, fit_labels, read_labels
from ..runtime import Port
from .preprocessing import Preprocessing

log = logging.getLogger(__name__)

NO_TASK_CURE = "Save the inputs as .npy or .npz files, or export the model again with a task."


@dataclass(frozen=True)
class Classifier:
    """Stored in the manifest's metadata. A model that is no classifier may still have preprocessing."""

    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    label_ids: tuple[str, ...] = ()
    """A second name for each class, such as its WordNet id."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why a key of the metadata could not be read. It stops only the commands that need that key."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Classifier":
        faults = {}

        def read(key: str, reader: Callable[[Any], Any]) -> Any:
            try:
                return reader(metadata[key]) if metadata.get(key) else None
            except MetadataError as error:
                faults[key] = f"the file's metadata['{key}'] is not valid: {error}, and export the model again."
                return None

        preprocessing = read("preprocessing", Preprocessing.from_json)
        return cls(preprocessing, read("labels", read_labels) or (), read("label_ids", read_labels) or (), faults)

    def to_metadata(self) -> dict[str, Any]:
        preprocessing = self.preprocessing and self.preprocessing.to_json()
        fields = {"preprocessing": preprocessing, "labels": list(self.labels), "label_ids": list(self.label_ids)}
        return {key: value for key, value in fields.items() if value}

    def labels_for(self, count: int, key: str = "labels") -> tuple[str, ...]:
        """One for each of `count` classes, or none if they do not fit."""
        self._require(key)
        labels, doubt = fit_labels(getattr(self, key), count)
        if doubt:
            log.warning(f"The file's {key} {doubt}.")
        return labels

    def class_lines(self, count: int) -> list[str]:
        """The labels as the lines of a class list, if they are those of `count` classes."""
        columns = filter(None, (self.labels_for(count, "label_ids"), self.labels_for(count)))
        return ["\t".join(row) for row in zip(*columns, strict=True)]

    def _require(self, key: str) -> None:
        if key in self.faults:
            raise ProgramError(self.faults[key])

    def preprocessing_for(self, inputs: tuple[Port, ...]) -> Preprocessing:
        """For a uint8 input it gives levels from 0 to 255, as floats."""
        self._require("preprocessing")
        port = inputs[0] if len(inputs) == 1 else None
        steps = self.preprocessing if port else None
        if port and not steps and len(port.shape) == 4 and port.dtype in ("float32", "uint8"):
            channels, height, width = (port.shape[at] for at in ((3, 1, 2) if is_channels_last(port) else (1, 2, 3)))
            steps = Preprocessing.imagenet(height, width) if channels == 3 else None
        if not port or not steps:
            raise InputError(
                f"the model takes {describe_ports(inputs)}, and has no preprocessing that makes this from an image. "
                f"{NO_TASK_CURE}"
            )
        if port.dtype == "uint8":
            steps = replace(steps, mean=(0.0,) * len(steps.mean), std=(1 / 255,) * len(steps.std))
        if not self.preprocessing:
            log.warning(
                f"The model has no preprocessing of its own. Assuming ImageNet's: {steps}. "
                "If it was trained otherwise, declare its task, or give preprocessed .npy files."
            )
        return steps


def describe_ports(ports: tuple[Port, ...]) -> str:
    return ", ".join(f"{port.name} {port.dtype} {list(port.shape)}" for port in ports) or "no input"


def is_channels_last(port: Port) -> bool:
    return len(port.shape) == 4 and port.shape[3] in (1, 3) and port.shape[1] not in (1, 3)
