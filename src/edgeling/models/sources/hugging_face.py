"""`hf:REPO_OR_DIR`: text, vision and speech encoders, with their task's head or their decoder if they have one."""

import inspect
import logging
import sys
from dataclasses import dataclass, field, replace
from typing import Any, cast

import torch
import transformers
from torch.export import Dim

from ...errors import ExportError
from ...tasks.declarations import Photo
from ..classifier import Classifier
from ..encoder_decoder.loading import generating_class, with_decoder
from ..encoder_decoder.source import tell_of_encoder_alone
from ..randomize import randomize
from .hugging_face_tasks import Found, task_of
from .image_processors import ImageInput, image_input
from .modalities import is_dual_encoder, modalities_of, modalities_taken
from .source import Options, Source, chosen_size, download_error

log = logging.getLogger(__name__)

MAX_BATCH, MAX_TOKENS, MAX_AUDIO_SAMPLES = 8, 512, 160_000
_LEAST_AUDIO_SAMPLES = 1600
_EXAMPLE_TOKENS, _EXAMPLE_AUDIO_SAMPLES = 16, 16_000
_HEADS = ("Classification", "ForQuestionAnswering", "ForCTC", "Segmentation", "ForDepthEstimation")
_DETECTOR = "ForObjectDetection"
_LEAST_SIDE = 32
# wav2vec 2.0 and its relatives read this tensor only in training, and their checkpoints often leave it out.
_TRAINING_MASK = "masked_spec_embed"
_FACTORY_CURE = "Build the model, or the part of it that you need, in a factory, and export path.py:factory."


@dataclass(frozen=True)
class _Inputs:
    """Inputs that share a batch."""

    examples: dict[str, torch.Tensor]
    axes: dict[int, Any] = field(default_factory=dict)
    """The `Dim` of each dimension after the batch that may vary."""
    image: ImageInput = field(default_factory=ImageInput)
    tokenizer: Any = None
    most_tokens: int | None = None


def load(name: str, options: Options) -> Source:
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    config = _config(name)
    model_class = _model_class(name, config)
    generator_class = (
        generating_class(name, config, options) if len(modalities_taken(model_class, config)) == 1 else None
    )
    if generator_class is None:
        options.refuse(f"hf:{name}", "max_context")
    whole, is_complete = _module(name, generator_class or model_class, config, options)
    if generator_class and not is_complete:
        tell_of_encoder_alone(config.model_type, "the checkpoint lacks some of its weights.")
    generates = generator_class is not None and is_complete
    module = whole.get_encoder() if _is_cut(model_class, config) else whole

    max_batch = options.max_batch or (1 if _is_detector(model_class) else MAX_BATCH)
    batch = min(max_batch, 2)  # An example size of 1 would fix the batch at 1.
    groups = _inputs_by_batch(name, module, batch, options)
    examples: dict[str, torch.Tensor] = {}
    dynamic_shapes: dict[str, dict[int, Any]] = {}
    for batch_name, group in groups.items():
        axes = dict(group.axes)
        if max_batch > 1:
            axes[0] = Dim(batch_name, min=1, max=max_batch)
        examples |= group.examples
        dynamic_shapes |= dict.fromkeys(group.examples, axes)
    # Some encoders, such as DETR's and SpeechT5's, take what an earlier part makes of the image or the sound.
    may_lack_front = _is_cut(model_class, config) and bool(examples.keys() & {"pixel_values", "input_values"})
    if may_lack_front or len(modalities_taken(model_class, config)) > 1:
        _require_to_run(name, module, examples)
    if not generates:
        _tell_what_is_left_out(name, config, model_class, module, examples)

    if not options.pretrained:
        randomize(module, (), examples)
    main, labels = groups["batch"], _labels(module)
    task = None if generates else task_of(Found(name, module, examples, labels, main.image, main.tokenizer, options))
    shapes = dynamic_shapes if any(dynamic_shapes.values()) else None
    source = Source(module, (), examples, shapes, Classifier(main.image.preprocessing, labels), task=task)
    return with_decoder(name, whole, source, main.most_tokens, options) if generates else source


def _is_detector(model_class: Any) -> bool:
    return model_class.__name__.endswith(_DETECTOR)


def _is_cut(model_class: Any, config: Any) -> bool:
    """Whether `forward` is the encoder alone. A detector's decoder runs once, so it stays."""
    return config.is_encoder_decoder and not _is_detector(model_class)


def _config(name: str) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise download_error(f"hf:{name}", error, Options(pretrained=False)) from error
    config.use_cache = False
    return config


def _saved_class_name(config: Any) -> str:
    return (config.architectures or [""])[0]


def _model_class(name: str, config: Any) -> Any:
    """The saved class if we keep its head, and otherwise the bare model. It refuses before weights are fetched."""
    saved = _saved_class_name(config)
    keeps_head = saved.endswith(_HEADS) and not config.is_encoder_decoder
    if hasattr(transformers, saved) and (keeps_head or _detects_by_image_alone(saved, config)):
        chosen = getattr(transformers, saved)
    elif type(config) in transformers.MODEL_MAPPING:
        found: Any = transformers.MODEL_MAPPING[type(config)]
        options = found if isinstance(found, tuple | list) else [found]  # A few configs serve several models.
        chosen = next((option for option in options if option.__name__ == saved), options[0])
    else:
        raise ExportError(f"hf:{name} is a {saved or config.model_type}, which has no bare encoder. {_FACTORY_CURE}")

    modalities = modalities_taken(chosen, config)
    if len(modalities) > 1 and chosen.main_input_name == "input_ids":
        is_whole = is_dual_encoder(chosen) and saved in ("", chosen.__name__)
        has_text_encoder = hasattr(config, "vocab_size") or config.is_encoder_decoder or _is_text_part(chosen, config)
        if not (is_whole or has_text_encoder):
            raise ExportError(
                f"hf:{name} is a multimodal model, a {saved or chosen.__name__}, which takes "
                f"{' and '.join(modalities)}. hf: cannot export it whole. {_FACTORY_CURE}"
            )
    return chosen


def _detects_by_image_alone(saved: str, config: Any) -> bool:
    return saved.endswith(_DETECTOR) and type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING


def _is_text_part(model_class: Any, config: Any) -> bool:
    """For some multimodal configs, transformers' bare model is the text model alone."""
    return model_class.config_class is config.sub_configs.get("text_config")


def _module(name: str, model_class: Any, config: Any, options: Options) -> tuple[Any, bool]:
    """The model, and whether the checkpoint had all of its tensors."""
    if _is_text_part(model_class, config):
        config = config.get_text_config()
    try:
        if options.pretrained:
            module, found = model_class.from_pretrained(
                name, config=config, dtype=torch.float32, output_loading_info=True
            )
        else:
            module, found = model_class._from_config(config, dtype=torch.float32), {}
    except Exception as error:
        raise download_error(f"hf:{name}", error, options) from error
    if missing := sorted(key for key in found.get("missing_keys", ()) if not key.endswith(_TRAINING_MASK)):
        log.warning(f"The checkpoint lacks {len(missing)} tensor(s), which are now random: {', '.join(missing[:4])}")
    return module.eval(), not missing


def _require_to_run(name: str, module: Any, examples: dict[str, torch.Tensor]) -> None:
    try:
        with torch.no_grad():
            module(**examples)
    except Exception as error:
        raise ExportError(
            f"the {type(module).__name__} of hf:{name} does not run on {', '.join(examples)} alone "
            f"({type(error).__name__}: {error}). {_FACTORY_CURE}"
        ) from error


def _tell_what_is_left_out(name: str, config: Any, model_class: Any, module: Any, inputs: dict[str, Any]) -> None:
    saved = _saved_class_name(config) or model_class.__name__
    exported = type(module).__name__
    given = modalities_of(inputs)
    if left_out := [modality for modality in modalities_taken(model_class, config) if modality not in given]:
        log.warning(
            f"hf:{name} is a multimodal model, and only its encoder for {' and '.join(given)} is exported: {exported} "
            f"on {', '.join(inputs)}. What it does with {' and '.join(left_out)} is left out"
            f"{', and so is its decoder' if config.is_encoder_decoder else ''}. {_FACTORY_CURE}"
        )
    elif _is_cut(model_class, config):
        log.info(f"{saved} has an encoder and a decoder. Taking the encoder, and leaving out the decoder.")
    elif saved != exported:
        log.info(f"Taking the bare {exported}, and leaving out what {saved} adds to it.")


def _labels(module: Any) -> tuple[str, ...]:
    if not type(module).__name__.endswith(("Classification", "ForSemanticSegmentation", _DETECTOR)):
        return ()
    names = module.config.id2label  # The head has an output for each entry.
    numbers = sorted(names)
    if numbers == list(range(1, len(names) + 1)):
        log.warning("The config's id2label counts from 1. Taking its first name as that of class 0.")
    elif numbers != list(range(len(names))):
        log.warning(
            f"The model's classes are 0 to {len(names) - 1}, but its id2label skips numbers and goes up to "
            f"{numbers[-1]}, so the file gets no labels. Correct config.json."
        )
        return ()
    reverse = {str(name): str(number) for name, number in (module.config.label2id or {}).items()}
    forward = {str(name): str(number) for number, name in names.items()}
    if reverse.keys() == forward.keys() and len(forward) == len(names) and reverse != forward:
        log.warning("The config's label2id contradicts its id2label. Taking id2label, as transformers does.")
    return tuple(names[number] for number in numbers)


def _inputs_by_batch(name: str, module: Any, batch: int, options: Options) -> dict[str, _Inputs]:
    """By the name of their batch dimension. A dual encoder takes any number of images beside any number of texts."""
    config = module.config
    kind = getattr(module, "main_input_name", "inputs")
    if not _is_detector(type(module)):
        options.refuse(f"hf:{name}, which is no detector", "image_size")
    if is_dual_encoder(type(module)):
        texts = _text(name, module, config.text_config, batch, options)
        return {"texts": texts, "batch": _images(name, config.vision_config, batch, None)}
    if kind == "input_ids" and hasattr(config, "vocab_size"):
        return {"batch": _text(name, module, config, batch, options)}
    if kind == "pixel_values":
        options.refuse("an image model", "max_length")
        sizing = options if _is_detector(type(module)) else None
        return {"batch": _images(name, getattr(config, "vision_config", config), batch, sizing)}
    if kind == "input_values":
        return {"batch": _waveform(batch, options)}
    if hasattr(config, "max_source_positions") and hasattr(config, "num_mel_bins"):
        options.refuse("a model with a fixed window", "max_length")
        frames = 2 * config.max_source_positions  # Whisper's second convolution has a stride of 2.
        return {"batch": _Inputs({"input_features": torch.randn(batch, config.num_mel_bins, frames)})}
    raise ExportError(f"hf:{name} takes {kind}, whose shape is not known here. Give it by path.py:factory.")


def _most_tokens(module: Any, config: Any) -> int | None:
    if not (positions := getattr(config, "max_position_embeddings", None)):
        return None
    base = getattr(module, "text_model" if is_dual_encoder(type(module)) else "base_model", None)
    padding = getattr(getattr(base, "embeddings", None), "padding_idx", None)
    return positions if padding is None else positions - (padding + 1)  # RoBERTa's start after the padding index.


def _text(name: str, module: Any, config: Any, batch: int, options: Options) -> _Inputs:
    """The inputs are those that the tokenizer gives, so that `program(**tokenizer(...))` works."""
    limit = _most_tokens(module, config)
    longest = options.max_length or min(MAX_TOKENS, limit or MAX_TOKENS)
    if limit and longest > limit:
        raise ExportError(f"--max-length is {longest}, but hf:{name} has positions for {limit} tokens. Ask for fewer.")
    # From the upper half, since special tokens mostly have low ids.
    ids = torch.randint(config.vocab_size // 2, config.vocab_size, (batch, min(longest, _EXAMPLE_TOKENS)))
    mask = torch.ones_like(ids)
    mask[-1, ids.shape[1] * 3 // 4 + 1 :] = 0  # The last text ends in padding, so that a check tries the mask.
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": torch.zeros_like(ids)}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        given = tokenizer.model_input_names
    except Exception:  # Each kind of tokenizer fails in its own way on files that are missing or damaged.
        log.warning(f"hf:{name} has no tokenizer that can be loaded. Taking input_ids and attention_mask as inputs.")
        tokenizer, given = None, ["input_ids", "attention_mask"]
    accepted = inspect.signature(module.forward).parameters
    inputs = {key: value for key, value in inputs.items() if key in given and key in accepted}
    # A named Dim would refuse a model that excludes some lengths, as MobileBERT does 2. This one checks each call.
    return _Inputs(
        inputs, {1: Dim.DYNAMIC(min=1, max=longest)} if longest > 1 else {}, tokenizer=tokenizer, most_tokens=longest
    )


def _images(name: str, config: Any, batch: int, sizing: Options | None) -> _Inputs:
    """`sizing` is given for a model that can take images of any size."""
    channels = getattr(config, "num_channels", 3)
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except Exception:  # It is missing or damaged, or needs a package or code from the repository.
        log.warning(f"hf:{name} has no image processor that can be loaded, so the file gets no preprocessing.")
        found = ImageInput()
    else:
        found = image_input(processor, channels, any_size=sizing is not None)
    if sizing and found.photo and not found.photo.crop:
        return _images_of_any_size(found, found.photo, (batch, channels), sizing)
    if sizing:
        sizing.refuse(f"hf:{name}, which has its own size", "image_size")
    size = found.size or getattr(config, "image_size", None) or 224
    height, width = (size, size) if isinstance(size, int) else size
    return _Inputs({"pixel_values": torch.randn(batch, channels, height, width)}, image=found)


def _images_of_any_size(found: ImageInput, photo: Photo, leading: tuple[int, int], options: Options) -> _Inputs:
    short_side = cast(int, photo.resize)
    if size := chosen_size(options, short_side):
        stretched = replace(photo, resize=size, longest=None)
        return _Inputs({"pixel_values": torch.randn(*leading, *size)}, image=replace(found, photo=stretched))
    # The example is small, since export and the check run the model on it.
    example = torch.randn(*leading, min(short_side, 320), min(cast(int, photo.longest), 480))
    sides = {axis: Dim.DYNAMIC(min=_LEAST_SIDE, max=photo.longest) for axis in (2, 3)}
    return _Inputs({"pixel_values": example}, sides, found)


def _waveform(batch: int, options: Options) -> _Inputs:
    longest = options.max_length or MAX_AUDIO_SAMPLES
    if longest <= _LEAST_AUDIO_SAMPLES:
        raise ExportError(f"--max-length counts audio samples here, and must be over {_LEAST_AUDIO_SAMPLES}.")
    # The strided convolutions add guards that a named Dim would refuse.
    length = Dim.DYNAMIC(min=_LEAST_AUDIO_SAMPLES, max=longest)
    return _Inputs({"input_values": torch.randn(batch, min(longest, _EXAMPLE_AUDIO_SAMPLES))}, {1: length})
