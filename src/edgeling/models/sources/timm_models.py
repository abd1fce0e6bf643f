"""`timm:NAME`"""

import difflib
import math

import timm
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config
from torch import nn

from ...errors import ExportError
from ..classifier import Classifier
from ..preprocessing import Fit, Preprocessing
from .source import Options, Source, download_error, image_source


def load(name: str, options: Options) -> Source:
    if ":" not in name and not timm.is_model(name):
        close = difflib.get_close_matches(name.partition(".")[0], timm.list_models())
        hint = f"Did you mean {' or '.join(close)}?" if close else "`timm.list_models()` lists them."
        raise ExportError(f"timm has no model {name!r}. {hint}")
    try:
        module = timm.create_model(name, pretrained=options.pretrained)
    except Exception as error:
        raise download_error(f"timm:{name}", error, options) from error
    return image_source(module, tuple(resolve_model_data_config(module)["input_size"]), describe(module), options)


def describe(module: nn.Module) -> Classifier:
    config = resolve_model_data_config(module)
    _, height, width = config["input_size"]
    fit = {"squash": Fit.STRETCH, "border": Fit.CONTAIN}.get(config["crop_mode"])
    preprocessing = Preprocessing(
        size=(height, width),
        resize=(math.floor(height / config["crop_pct"]), math.floor(width / config["crop_pct"])),
        fit=fit or (Fit.SHORT_SIDE if height == width else Fit.COVER),
        interpolation=config["interpolation"],
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
    )
    if names := getattr(module, "pretrained_cfg", {}).get("label_names"):
        return Classifier(preprocessing, tuple(map(str, names)))
    if subset := infer_imagenet_subset(module):
        classes = ImageNetInfo(subset)
        return Classifier(preprocessing, tuple(classes.label_descriptions()), tuple(classes.label_names()))
    return Classifier(preprocessing)
