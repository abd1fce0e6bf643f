"""How MODEL is loaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from . import flag, value

if TYPE_CHECKING:
    from ...models.sources import Source


@dataclass(frozen=True)
class ModelOptions:
    no_pretrained: Annotated[bool, flag("--no-pretrained", "Use seeded random weights.")] = False
    weights: Annotated[Path | None, value("FILE", "Load this checkpoint: safetensors, or tensors from torch.")] = None
    reparameterize: Annotated[bool, flag("--reparameterize", "Merge training branches, as in FastViT.")] = False
    max_batch: Annotated[int | None, value("N", "Take batches of 1 to N. [default: 1; hf: 8]", min=1)] = None
    max_length: Annotated[int | None, value("N", "For hf:, the most tokens or audio samples.", min=1)] = None

    def load(self, model: str) -> "Source":
        from ...models.sources import Options, load_source

        options = Options(not self.no_pretrained, self.reparameterize, self.max_batch, self.max_length, self.weights)
        return load_source(model, options)
