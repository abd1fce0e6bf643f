"""Which repositories hold a whole encoder-decoder model, and joining its decoder to the encoder's source."""

from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from ...errors import EdgelingError, ExportError
from ..language.context import choose_context
from ..language.repository import Repository
from ..sources.source import Options, Source
from .source import tell_of_encoder_alone
from .text import text_source
from .whisper import whisper_source

_WHISPER = "whisper"
_CLASS_NAMES = {**MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, _WHISPER: "WhisperForConditionalGeneration"}
_USUAL_CONTEXT = 512


def generating_class(name: str, config: Any, options: Options) -> Any:
    """The class with the head that writes text, if the model was saved with that and the target can run it."""
    class_name = _CLASS_NAMES.get(config.model_type, "")
    if not config.is_encoder_decoder or class_name not in (config.architectures or ()):
        return None
    if Repository(name).find("modules.json"):  # sentence-transformers embeds with the encoder.
        return None
    if options.fixed_sizes:
        tell_of_encoder_alone(config.model_type, "the target takes no decoder with a cache. Target cpu does.")
        return None
    return getattr(transformers, class_name)


def with_decoder(name: str, model: Any, encoder_alone: Source, longest: int | None, options: Options) -> Source:
    """If the decoder cannot be taken, this says why and gives the encoder alone. `longest` counts a text's tokens."""
    family = model.config.model_type
    if family == _WHISPER:
        options.refuse("Whisper, whose decoder has a fixed size", "max_context")
    context = _context(model.config, options.max_context)
    try:
        with torch.no_grad():
            if family == _WHISPER:
                return whisper_source(model, encoder_alone, Repository(name))
            if longest is None:
                raise ExportError("its encoder takes no tokens.")
            return text_source(model, encoder_alone, Repository(name), longest, context)
    except EdgelingError as error:
        cause = str(error)
    except Exception as error:  # A family's code may fail in any way on a cache that it does not expect.
        cause = f"its code fails with a static cache ({type(error).__name__}: {str(error).strip():.300})."
    tell_of_encoder_alone(family, cause)
    return encoder_alone


def _context(config: Any, asked: int | None) -> int:
    positions = getattr(config, "max_position_embeddings", None)
    if asked and positions and asked > positions:
        raise ExportError(
            f"--max-context is {asked}, but the decoder has positions for {positions} tokens. Ask for fewer."
        )
    return choose_context(asked or min(_USUAL_CONTEXT, positions or _USUAL_CONTEXT), positions, {})
