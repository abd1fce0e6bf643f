"""`timm:NAME`"""

import contextlib
import difflib
import logging
import math
from collections.abc import Mapping
from typing import Any

import timm
from timm.data import ImageNetInfo, create_transform, infer_imagenet_subset, resolve_model_data_config
from torch import nn

from ...errors import ExportError
from ...format.metadata import MetadataError, read_labels
from ..classifier import Classifier
from ..image_comparison import Transform, unmatched_warning
from ..preprocessing import Fit, Preprocessing
from .source import Options, Source, download_error, image_source

log = logging.getLogger(__name__)


def load(name: str, options: Options) -> Source:
    if ":" not in name and not timm.is_model(name):
        close = difflib.get_close_matches(name.partition(".")[0], timm.list_models())
        hint = f"Did you mean {' or '.join(close)}?" if close else "`timm.list_models()` lists them."
        raise ExportError(f"timm has no model {name!r}. {hint}")
    options.refuse("a timm model, which has its own size", "image_size")
    try:
        module = timm.create_model(name, pretrained=options.pretrained)
    except Exception as error:
        raise download_error(f"timm:{name}", error, options) from error
    return image_source(module, tuple(resolve_model_data_config(module)["input_size"]), describe(module), options)


def preprocessing_of(config: Mapping[str, Any]) -> Preprocessing:
    """Our steps for one of timm's data configs."""
    _, height, width = config["input_size"]
    centre_fit = Fit.SHORT_SIDE if height == width else Fit.COVER
    return Preprocessing(
        size=(height, width),
        resize=(math.floor(height / config["crop_pct"]), math.floor(width / config["crop_pct"])),
        fit={"squash": Fit.STRETCH, "border": Fit.CONTAIN}.get(config["crop_mode"], centre_fit),
        interpolation=config["interpolation"],
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
    )


def _compared_preprocessing(module: nn.Module) -> Preprocessing | None:
    """None unless it gives the pixels of timm's own transform."""
    config = resolve_model_data_config(module)
    steps = preprocessing_of(config)
    # A config can hold what timm's own transform refuses, such as three means for one channel.
    with contextlib.suppress(KeyError, RuntimeError, ValueError):
        if Transform(create_transform(**config), channels=config["input_size"][0]).matches(steps):
            return steps
    log.warning(unmatched_warning("timm's transform for this model"))
    return None


def describe(module: nn.Module) -> Classifier:
    preprocessing = _compared_preprocessing(module)
    if names := getattr(module, "pretrained_cfg", {}).get("label_names"):
        try:
            return Classifier(preprocessing, read_labels(names))
        except MetadataError as error:
            raise ExportError(f"the model's label_names are not valid: {error}.") from None
    if subset := infer_imagenet_subset(module):
        classes = ImageNetInfo(subset)
        return Classifier(preprocessing, tuple(classes.label_descriptions()), tuple(classes.label_names()))
    return Classifier(preprocessing)
