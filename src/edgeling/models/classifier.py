"""What a file says about its images and its classes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..runtime import Port
from .preprocessing import Preprocessing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Classifier:
    """Stored in the manifest's metadata. A model that is no classifier may still have preprocessing."""

    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    label_ids: tuple[str, ...] = ()
    """A second name for each class, such as its WordNet id."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Classifier":
        fields = metadata.get("preprocessing")
        labels, ids = (tuple(map(str, metadata.get(key, ()))) for key in ("labels", "label_ids"))
        return cls(Preprocessing.from_json(fields) if fields else None, labels, ids)

    def to_metadata(self) -> dict[str, Any]:
        preprocessing = self.preprocessing and self.preprocessing.to_json()
        fields = {"preprocessing": preprocessing, "labels": list(self.labels), "label_ids": list(self.label_ids)}
        return {key: value for key, value in fields.items() if value}

    def class_lines(self, count: int) -> list[str]:
        """The labels as the lines of a class list, if they are those of `count` classes."""
        columns = [column for column in (self.label_ids, self.labels) if len(column) == count]
        return ["\t".join(row) for row in zip(*columns, strict=True)]

    def preprocessing_for(self, inputs: tuple[Port, ...]) -> Preprocessing:
        port = inputs[0] if len(inputs) == 1 else None
        if port and self.preprocessing:
            return self.preprocessing
        if not port or len(port.shape) != 4 or port.shape[1] != 3 or port.dtype != "float32":
            taken = ", ".join(f"{port.name} {port.dtype} {list(port.shape)}" for port in inputs)
            raise InputError(
                f"the model takes {taken}, and has no preprocessing that makes this from an image. "
                "Save the inputs as .npy or .npz files."
            )
        assumed = Preprocessing.imagenet(*port.shape[2:])
        log.warning(
            f"The model has no preprocessing of its own. Assuming ImageNet's: {assumed}. "
            "If it was trained otherwise, give preprocessed .npy files."
        )
        return assumed
