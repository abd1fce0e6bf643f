"""`hf:REPO_OR_DIR`: text, vision and speech encoders, with their task's head if they have one, and language models."""

import inspect
import logging
import sys
from typing import Any

import torch
import transformers
from PIL import Image
from torch import nn
from torch.export import Dim

from ...errors import ExportError
from ..classifier import Classifier
from ..language.repository import Repository
from ..preprocessing import Fit, Preprocessing
from ..randomize import randomize
from .source import Options, Source, download_error

log = logging.getLogger(__name__)

MAX_BATCH, MAX_TOKENS, MAX_AUDIO_SAMPLES = 8, 512, 160_000
_LEAST_AUDIO_SAMPLES = 1600
_HEADS = ("Classification", "ForQuestionAnswering", "ForCTC", "Segmentation", "ForDepthEstimation")

Inputs = tuple[dict[str, torch.Tensor], dict[int, Any]]  # The examples, and their dynamic axes beyond the batch.


def load(name: str, options: Options) -> Source:
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    if Repository(name).holds_generator():
        from ..language.source import load_language_model

        return load_language_model(f"hf:{name}", pretrained=options.pretrained)
    module = _module(name, options)
    max_batch = options.max_batch or MAX_BATCH
    batch = min(max_batch, 2)  # An example size of 1 would fix the batch at 1.
    kind, preprocessing = module.main_input_name, None
    if kind == "input_ids":
        inputs, axes = _text(name, module, batch, options)
    elif kind == "pixel_values":
        preprocessing = _preprocessing(name)
        inputs, axes = _images(module, preprocessing, batch, options)
    elif kind == "input_values" or hasattr(module.config, "max_source_positions"):
        inputs, axes = _speech(module, batch, options)
    else:
        raise ExportError(f"hf:{name} takes {kind}, whose shape is not known here. Give it by path.py:factory.")
    if max_batch > 1:
        axes[0] = Dim("batch", min=1, max=max_batch)
    if not options.pretrained:
        randomize(module, (), inputs)
    names = module.config.id2label if type(module).__name__.endswith("Classification") else {}
    classifier = Classifier(preprocessing, tuple(names[index] for index in sorted(names)))
    return Source(module, (), inputs, dict.fromkeys(inputs, axes) if axes else None, classifier)


def _module(name: str, options: Options) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise download_error(f"hf:{name}", error, Options(pretrained=False)) from error
    architecture = (config.architectures or [""])[0]
    config.use_cache = False
    has_head = architecture.endswith(_HEADS) and hasattr(transformers, architecture) and not config.is_encoder_decoder
    kind: Any = getattr(transformers, architecture) if has_head else transformers.AutoModel
    try:
        if options.pretrained:
            module, found = kind.from_pretrained(name, config=config, dtype=torch.float32, output_loading_info=True)
        else:
            module, found = (kind._from_config if has_head else kind.from_config)(config, dtype=torch.float32), {}
    except Exception as error:
        raise download_error(f"hf:{name}", error, options) from error
    if missing := sorted(found.get("missing_keys", ())):
        log.warning(f"The checkpoint lacks {len(missing)} tensor(s), which are now random: {', '.join(missing[:4])}")
    if config.is_encoder_decoder:
        log.info(f"{architecture or name} has an encoder and a decoder. Taking the encoder.")
        module = module.get_encoder()
    return module.eval()


def _text(name: str, module: Any, batch: int, options: Options) -> Inputs:
    """The inputs are those that the tokenizer gives, so that `program(**tokenizer(...))` works."""
    config = module.config
    # RoBERTa's positions start after the padding index.
    padding = getattr(getattr(getattr(module, "base_model", None), "embeddings", None), "padding_idx", None)
    positions = getattr(config, "max_position_embeddings", None)
    limit = positions and positions - (0 if padding is None else padding + 1)
    longest = options.max_length or min(MAX_TOKENS, limit or MAX_TOKENS)
    if limit and longest > limit:
        raise ExportError(f"--max-length is {longest}, but hf:{name} has positions for {limit} tokens. Ask for fewer.")
    ids = torch.randint(config.vocab_size // 2, config.vocab_size, (batch, min(longest, 16)))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
    inputs["attention_mask"][-1, ids.shape[1] * 3 // 4 + 1 :] = 0
    try:
        given = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False).model_input_names
    except (OSError, ValueError, TypeError, ImportError):
        given = ["input_ids", "attention_mask"]
    accepted = inspect.signature(module.forward).parameters
    inputs = {key: value for key, value in inputs.items() if key in given and key in accepted}
    # A named Dim would refuse a model that excludes some lengths, as MobileBERT does 2. This one checks each call.
    return inputs, {1: Dim.DYNAMIC(min=1, max=longest)} if longest > 1 else {}


def _images(module: Any, preprocessing: Preprocessing | None, batch: int, options: Options) -> Inputs:
    options.refuse("an image model", "max_length")
    side = getattr(module.config, "image_size", 224)
    size = preprocessing.size if preprocessing else (side, side) if isinstance(side, int) else side
    return {"pixel_values": torch.randn(batch, getattr(module.config, "num_channels", 3), *size)}, {}


def _speech(module: nn.Module, batch: int, options: Options) -> Inputs:
    config: Any = module.config
    if module.main_input_name != "input_values":
        options.refuse("a model with a fixed window", "max_length")
        return {"input_features": torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)}, {}
    longest = options.max_length or MAX_AUDIO_SAMPLES
    if longest <= _LEAST_AUDIO_SAMPLES:
        raise ExportError(f"--max-length counts audio samples here, and must be over {_LEAST_AUDIO_SAMPLES}.")
    # The strided convolutions add guards that a named Dim would refuse.
    length = Dim.DYNAMIC(min=_LEAST_AUDIO_SAMPLES, max=longest)
    return {"input_values": torch.randn(batch, min(longest, 16_000))}, {1: length}


def _preprocessing(name: str) -> Preprocessing | None:
    """None unless the model's image processor is a plain resize, crop and normalization."""
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError):
        return None
    settings = processor.to_dict()
    size, crop = settings.get("size") or {}, settings.get("do_center_crop") and settings.get("crop_size")
    short, fraction = size.get("shortest_edge"), settings.get("crop_pct")
    if not settings.get("do_resize") or settings.get("do_flip_channel_order") or settings.get("do_pad"):
        return None
    if size.get("height"):
        fit, resize = Fit.STRETCH, (size["height"], size["width"])
    elif short and fraction:  # ConvNeXt's processor, which crops only below 384 pixels.
        crop = {"height": short, "width": short}
        fit, resize = (Fit.SHORT_SIDE, (int(short / fraction),) * 2) if short < 384 else (Fit.STRETCH, (short, short))
    elif short and crop:
        fit, resize = Fit.SHORT_SIDE, (short, short)
    else:
        return None
    unit = 255 * (settings["rescale_factor"] if settings.get("do_rescale") else 1)
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else ([0] * 3, [1] * 3)
    return Preprocessing(
        size=(crop["height"], crop["width"]) if crop else resize,
        resize=resize,
        fit=fit,
        interpolation=Image.Resampling(settings["resample"]).name.lower(),
        mean=tuple(value / unit for value in mean),
        std=tuple(value / unit for value in std),
        floor_centre=True,
    )
