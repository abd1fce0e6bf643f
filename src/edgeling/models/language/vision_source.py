"""A vision-language model as a command's source."""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch

from ...errors import ExportError
from ...frontend import Example
from ...quantize.groupwise.watching import NoiseCalls
from .cached_model import CachedModel
from .carried import ProgramShape
from .image_steps import image_steps, read_processor
from .repository import Repository
from .source import LanguageSource, language_source
from .tokenizer_files import from_processor
from .vision import SeeingModel


@dataclass(frozen=True)
class VisionSource(LanguageSource):
    def own_calibration(self, recipe: Any) -> Any:
        if (texts := super().own_calibration(recipe)) is None:
            return None
        return {"forward": texts, "see": NoiseCalls([self.methods["see"].args])}

    def reduced(self, cause: str) -> "VisionSource":
        """Without `see`, its file would promise an image that it cannot take."""
        raise ExportError(cause)


def vision_source(cached: CachedModel, repository: Repository) -> VisionSource:
    processor = read_processor(repository)
    model = SeeingModel(cached, processor.image_processor).eval()
    vision = image_steps(processor, model)
    shape = ProgramShape(model.context, model.vocabulary, vision=vision)
    source = language_source(model, shape, from_processor(processor), repository)
    size = (vision.tile_side, vision.tile_side, 3)
    tile = torch.randint(256, size, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    source = replace(source, methods={"see": Example((tile, torch.zeros(1, dtype=torch.int64)))})
    return VisionSource(**{field.name: getattr(source, field.name) for field in fields(source)})
