"""What the processor of an Idefics3 model does to an image, as a record for native code, which is compared with it."""

import ctypes
import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from ...errors import ExportError, one_line
from ...format import tables, task
from ...format.language import ImageLayout, Vision
from ...format.metadata import INTERPOLATIONS
from ...tasks import generation_structs as c
from ...tasks import structs
from .repository import Repository
from .vision import SeeingModel

_MOST_SIDE, _MOST_TILES_ACROSS = 4096, 8
_TRIAL_SHAPES = ((97, 301, 3), (211, 64, 3))
_MOST_ERROR = 0.01  # In levels. The two are meant to give the same bytes, so this only allows for normalizing.


def read_processor(repository: Repository) -> Any:
    try:
        return transformers.AutoProcessor.from_pretrained(repository.name, trust_remote_code=False)
    except Exception as error:  # It reads several files, with several libraries.
        cause = one_line(error)
        raise ExportError(
            f"cannot read the processor of hf:{repository.name}: {type(error).__name__}: {cause}. Check that it has "
            "its tokenizer and preprocessor_config.json."
        ) from error


def image_steps(processor: Any, model: SeeingModel) -> Vision:
    vision = _described(processor, model.model.config)
    if vision.tile_tokens >= model.context:
        raise ExportError(
            f"an image takes at least {vision.tile_tokens} tokens, but the context is {model.context}. Pass a larger "
            "--max-context."
        )
    images = [np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8) for shape in _TRIAL_SHAPES]
    expected = [
        processor.image_processor(Image.fromarray(each), return_tensors="pt").pixel_values[0] for each in images
    ]
    for resizer in ("torch", "pillow"):
        tried = replace(vision, resizer=task.RESIZERS.index(resizer))
        if all(_gives(tried, model, image, tiles) for image, tiles in zip(images, expected, strict=True)):
            return tried
    raise _unsupported("its pixels differ from ours")


def _unsupported(cause: str) -> ExportError:
    return ExportError(
        f"the model's image processor is not implemented: {cause}. Compare its preprocessor_config.json with SmolVLM's."
    )


def _described(processor: Any, config: Any) -> Vision:
    settings = processor.image_processor
    longest, side = settings.size.get("longest_edge"), settings.max_image_size["longest_edge"]
    if not (settings.do_resize and longest and longest <= _MOST_SIDE):
        raise _unsupported(f"it does not resize to a longest edge of at most {_MOST_SIDE}")
    across = math.ceil(longest / side) if settings.do_image_splitting and longest > side else 0
    if across > _MOST_TILES_ACROSS:
        raise _unsupported(f"it cuts more than {_MOST_TILES_ACROSS} tiles across")
    tile_tokens = (side // config.vision_config.patch_size // config.scale_factor) ** 2
    if (processor.image_token_id, processor.image_seq_len) != (config.image_token_id, tile_tokens):
        raise _unsupported("its image token, or the number of them for a tile, is not the model's")
    grids = [(0, 0), *(grid for grid in itertools.product(range(1, across + 1), repeat=2) if across in grid)]
    return Vision(
        image_token=config.image_token_id,
        tile_tokens=tile_tokens,
        tile_side=side,
        longest_side=longest,
        splits=bool(across),
        filter=INTERPOLATIONS.index(Image.Resampling(settings.resample).name.lower()),
        layouts=tuple(_layout(processor, rows, columns) for rows, columns in grids),
    )


def _layout(processor: Any, rows: int, columns: int) -> ImageLayout:
    text = processor.replace_image_token({"rows": [[rows]], "cols": [[columns]]}, 0)
    text = text.replace(processor.image_token * processor.image_seq_len, processor.image_token)
    return ImageLayout(rows, columns, tuple(processor.tokenizer(text, add_special_tokens=False).input_ids))


def _gives(vision: Vision, model: SeeingModel, image: np.ndarray, expected: torch.Tensor) -> bool:
    table = bytes(tables.encode(vision))
    tiles = np.zeros((len(expected), vision.tile_side, vision.tile_side, 3), np.uint8)
    given = structs.Image(image.ctypes.data, image.shape[1], image.shape[0])
    count = c.native().edgeling_private_cut_tiles(table, len(table), ctypes.byref(given), tiles.ctypes.data, len(tiles))
    found = model.normalized(torch.from_numpy(tiles))
    if (count, found.shape) != (len(tiles), expected.shape):
        return False
    return bool(((found - expected).movedim(1, -1) * model.deviation).abs().max() <= _MOST_ERROR)
