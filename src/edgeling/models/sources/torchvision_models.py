"""`torchvision:NAME`, or `torchvision:NAME.WEIGHTS` as in `resnet50.IMAGENET1K_V1`."""

import difflib
import logging
from dataclasses import replace
from typing import Any

import torch
from torch.export import Dim
from torchvision import models

from ...errors import ExportError
from ...tasks.declarations import Detector, Photo, Segmenter
from ..checkpoint import read_tensors
from ..classifier import Classifier
from ..image_comparison import Transform, unmatched_warning
from ..preprocessing import Fit, Preprocessing
from .source import Options, Source, chosen_size, download_error, image_source
from .torchvision_detectors import classes_in, detector_source

log = logging.getLogger(__name__)

_SEGMENTERS = models.list_models(models.segmentation)
# Masks and key points are more than a task's answer holds.
_DETECTORS = models.list_models(models.detection, exclude=["maskrcnn*", "keypointrcnn*"])
_LEAST_SIDE, _MOST_ELONGATION = 32, 2


def load(spec: str, options: Options) -> Source:
    name, weights = _find(spec)
    if name in _DETECTORS:
        return _detector(spec, name, weights, options)
    preprocessing = _preprocessing(weights.transforms())
    settings: dict[str, Any] = {"weights": weights if options.pretrained else None}
    if name in _SEGMENTERS:
        settings["weights_backbone"] = None
    else:
        options.refuse("a classifier, which has its own size", "image_size")
    if not options.pretrained and name in ("googlenet", "inception_v3"):
        settings["init_weights"] = True
    elif not options.pretrained and name.startswith("vit_"):
        settings["image_size"] = preprocessing.size[0]
    try:
        module = models.get_model(name, **settings)
    except Exception as error:
        raise download_error(f"torchvision:{spec}", error, options) from error
    labels = tuple(weights.meta["categories"])
    if name in _SEGMENTERS:
        return _segmenter(module, preprocessing, labels, options)
    classifier = Classifier(_compared(preprocessing, weights.transforms()), labels)
    return image_source(module, preprocessing.shape, classifier, options)


def _compared(steps: Preprocessing, transform: Any) -> Preprocessing | None:
    """The steps, if they give the pixels of torchvision's own transform."""
    if Transform(transform).matches(steps):
        return steps
    log.warning(unmatched_warning("torchvision's transform for these weights"))
    return None


def _find(spec: str) -> tuple[str, Any]:
    """The model's name, and its weights."""
    name, _, tag = spec.lower().partition(".")
    offered = models.list_models(models) + _SEGMENTERS + _DETECTORS
    if name not in offered:
        if name in models.list_models():
            raise ExportError(
                f"torchvision:{name} is no classifier, segmenter or plain detector. Give it by path.py:factory."
            )
        close = difflib.get_close_matches(name, offered)
        hint = f"Did you mean {' or '.join(close)}?" if close else "`torchvision.models.list_models()` lists them."
        raise ExportError(f"torchvision has no model {name!r}. {hint}")
    choices = models.get_model_weights(name).__members__
    if (weights := choices.get(tag.upper() or "DEFAULT")) is None:
        raise ExportError(f"torchvision:{name} has no weights {tag.upper()!r}. Choose from: {', '.join(choices)}.")
    return name, weights


def _detector(spec: str, name: str, weights: Any, options: Options) -> Source:
    options.refuse("a detector, which takes one image at a time", "max_batch", "max_length")
    labels = tuple(weights.meta["categories"])
    if count := classes_in(read_tensors(options.weights), name) if options.weights else None:
        log.info(f"The checkpoint has {count} classes, so the file gets no labels.")
        labels = ()
    try:
        module, inputs, dynamic_shapes = detector_source(name, weights, options.pretrained, options.image_size, count)
    except ExportError:
        raise
    except Exception as error:
        raise download_error(f"torchvision:{spec}", error, options) from error
    transform: Any = module.model.transform
    photo = Photo(mean=transform.image_mean, std=transform.image_std, resizer="plain")
    if not transform.fixed_size and (size := chosen_size(options, transform.min_size[-1])):
        inputs, dynamic_shapes = (torch.nn.functional.interpolate(inputs[0], size, mode="bilinear"),), None
    if dynamic_shapes:
        photo = replace(photo, fit="scale", resize=transform.min_size[-1], longest=transform.max_size)
    return Source(module, inputs, {}, dynamic_shapes, task=Detector(photo, labels))


def _segmenter(module: Any, square: Preprocessing, labels: tuple[str, ...], options: Options) -> Source:
    """The metadata's preprocessing can give only one size, so it stretches photos. The task's need not."""
    short_side = square.size[0]
    size = chosen_size(options, short_side)
    steps = replace(square, size=size, resize=size) if size else square
    source = image_source(module, steps.shape, Classifier(steps, labels), options)
    photo = Photo(mean=steps.mean, std=steps.std, interpolation=steps.interpolation)
    if size:
        return replace(source, task=Segmenter(photo, labels))
    longest = _MOST_ELONGATION * short_side
    (batch,) = source.dynamic_shapes or ({},)
    sides = {axis: Dim.DYNAMIC(min=_LEAST_SIDE, max=longest) for axis in (2, 3)}
    task = Segmenter(replace(photo, resize=short_side, longest=longest), labels)
    return replace(source, dynamic_shapes=(batch | sides,), task=task)


def _preprocessing(transform: Any) -> Preprocessing:
    """A segmenter's transform has no crop, so the image is stretched to a square."""
    resize, crop = transform.resize_size[0], getattr(transform, "crop_size", None)
    size = crop[0] if crop else resize
    return Preprocessing(
        size=(size, size),
        resize=(resize, resize),
        fit=Fit.SHORT_SIDE if crop else Fit.STRETCH,
        interpolation=transform.interpolation.value,
        mean=tuple(transform.mean),
        std=tuple(transform.std),
    )
