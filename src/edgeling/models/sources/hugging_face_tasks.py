"""The task of a Hugging Face model. Where its own processor decodes the outputs, ours is compared with that."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tokenizers
import torch
import transformers
from torch import Tensor

from ...errors import ExportError
from ...tasks import declarations as declare
from ...tokenizing import compile_tokenizer
from ..language.repository import Repository
from .image_processors import ImageInput
from .query_decoding import decoding_of
from .sentence_transformers import read_embedding
from .source import Options

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    """What has been loaded of a repository."""

    name: str
    module: Any
    examples: dict[str, Tensor]
    labels: tuple[str, ...]
    image: ImageInput
    tokenizer: Any
    options: Options


def task_of(found: Found) -> declare.Declaration | None:
    """Without one, it says why, and what the file does hold."""
    exported = type(found.module).__name__
    by_head: dict[str, Callable[[Found], declare.Declaration]] = {
        "ForImageClassification": _image_classifier,
        "ForObjectDetection": _detector,
        "ForSemanticSegmentation": _segmenter,
        "ForSequenceClassification": _text_classifier,
        "ForTokenClassification": _token_classifier,
        "ForCTC": _transcriber,
    }
    make = next((function for head, function in by_head.items() if head in exported), None)
    try:
        if make is None and "input_ids" in found.examples and Repository(found.name).find("modules.json"):
            make = _embedder
        if make is not None:
            return make(found)
        tell, reason = log.info, f"Edgeling has none for a {exported}."
    except ExportError as error:
        tell, reason = log.warning, str(error)
    tell(
        f"The file gets no task: {reason} Its method forward is {exported}, which takes {', '.join(found.examples)} "
        "and gives tensors."
    )
    return None


def _logits(outputs: Any) -> Tensor:
    return outputs["logits"]


def _activation(config: Any) -> str:
    """As transformers' pipelines choose it."""
    if config.problem_type == "regression":
        return "none"
    return "sigmoid" if config.problem_type == "multi_label_classification" or config.num_labels == 1 else "softmax"


# Images


def _photo(found: Found) -> declare.Photo:
    if found.image.photo is None or list(found.examples) != ["pixel_values"]:
        raise ExportError("its image processor is not one that Edgeling can follow.")
    return found.image.photo


def _outputs(found: Found) -> Any:
    with torch.no_grad():
        return found.module(**{name: example[:1] for name, example in found.examples.items()})


def _image_classifier(found: Found) -> declare.Declaration:
    return declare.ImageClassifier(
        _photo(found), found.labels, activation=_activation(found.module.config), finish=_logits
    )


def _detector(found: Found) -> declare.Declaration:
    photo = _photo(found)
    return declare.Detector(
        photo, found.labels, relative=True, finish=decoding_of(found.image.processor, _outputs(found))
    )


def _segmenter(found: Found) -> declare.Declaration:
    photo, outputs = _photo(found), _outputs(found)
    try:
        (theirs,) = found.image.processor.post_process_semantic_segmentation(outputs)
        agrees = outputs["logits"].shape[1] > 1 and torch.equal(theirs, outputs["logits"][0].argmax(0))
    except Exception:  # It has no such method, or that wants other outputs.
        agrees = False
    if not agrees:
        raise ExportError("its processor does not take each pixel's best class, as Edgeling would.")
    return declare.Segmenter(photo, found.labels, finish=_logits)


# Texts


def _text_settings(found: Found, most_tokens: int | None = None, lower_case: bool = False) -> dict[str, Any]:
    tokenizer = found.tokenizer
    # Without its files, transformers makes a tokenizer that knows only the special tokens.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise ExportError("it has no tokenizer of the library `tokenizers`. Save a tokenizer.json beside the model.")
    if tokenizer.vocab_size > (rows := found.module.config.get_text_config().vocab_size):
        raise ExportError(f"its tokenizer has {tokenizer.vocab_size} tokens, but the model {rows}.")
    if lower_case:
        backend = tokenizer.backend_tokenizer
        steps = [tokenizers.normalizers.Lowercase(), *filter(None, [backend.normalizer])]
        backend.normalizer = tokenizers.normalizers.Sequence(steps)
    longest = found.options.max_length or min(most_tokens or tokenizer.model_max_length, 1 << 26)
    return {"tokenizer": compile_tokenizer(tokenizer), "max_length": int(longest)}


def _text_classifier(found: Found) -> declare.Declaration:
    activation = _activation(found.module.config)
    return declare.TextClassifier(labels=found.labels, activation=activation, finish=_logits, **_text_settings(found))


def _token_classifier(found: Found) -> declare.Declaration:
    return declare.TokenClassifier(labels=found.labels, finish=_logits, **_text_settings(found))


def _embedder(found: Found) -> declare.Declaration:
    wanted = read_embedding(Repository(found.name), found.options.pretrained)
    if _outputs(found)[0].dim() != 3:
        raise ExportError("its first output is not a vector for each token, so it cannot be pooled.")
    return declare.Embedder(
        pooling=wanted.pooling,
        project=wanted.project,
        normalize=wanted.normalize,
        prefix=wanted.prefix,
        **_text_settings(found, wanted.most_tokens, wanted.lower_case),
    )


# Sounds


def _transcriber(found: Found) -> declare.Declaration:
    config = found.module.config
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(found.name, trust_remote_code=False)
        extractor = transformers.AutoFeatureExtractor.from_pretrained(found.name, trust_remote_code=False)
    except Exception as error:  # Each fails in its own way on files that are missing or damaged.
        raise ExportError("it has no tokenizer and feature extractor that can be loaded.") from error
    if type(extractor).__name__ != "Wav2Vec2FeatureExtractor" or type(tokenizer).__name__ != "Wav2Vec2CTCTokenizer":
        raise ExportError(f"Edgeling cannot follow a {type(extractor).__name__} with a {type(tokenizer).__name__}.")
    if tokenizer.pad_token_id not in range(config.vocab_size):
        raise ExportError("its tokenizer's padding token, which stands for the blank, is none of the model's symbols.")
    tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    symbols = [
        tokenizer.replace_word_delimiter_char if each == tokenizer.word_delimiter_token else each for each in tokens
    ]
    return declare.Transcriber(
        [symbol.lower() for symbol in symbols] if tokenizer.do_lower_case else symbols,
        blank=tokenizer.pad_token_id,
        rate=extractor.sampling_rate,
        normalize=extractor.do_normalize,
        hop=getattr(config, "inputs_to_logits_ratio", None),
        finish=_logits,
    )
