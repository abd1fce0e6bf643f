"""A repository's settings for generation, and which of them a program does not follow."""

import logging
from collections.abc import Mapping
from typing import Any

import transformers

from ...errors import ExportError
from ..language.repository import Repository

log = logging.getLogger(__name__)

# Each with the value at which it does nothing.
SEARCH_SETTINGS = {
    "num_beams": 1,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "min_length": 0,
    "min_new_tokens": 0,
    "bad_words_ids": [],
    "sequence_bias": [],
}


def generation_settings(model: Any, repository: Repository) -> Any:
    """A model that was built with random weights has not read them yet."""
    if repository.find("generation_config.json") is None:
        return model.generation_config
    try:
        return transformers.GenerationConfig.from_pretrained(repository.name)
    except (OSError, ValueError, TypeError) as error:
        raise ExportError(f"its generation_config.json cannot be read: {error}") from error


def token_of(settings: Any, name: str, vocabulary: int) -> int:
    token = getattr(settings, name, None)
    token = token[0] if isinstance(token, list) and len(token) == 1 else token
    if type(token) is not int or not 0 <= token < vocabulary:
        raise ExportError(f"its {name} is {token!r:.40}. Give a token's id for that in generation_config.json.")
    return token


def tell_of_unfollowed(settings: Any, idle_values: Mapping[str, Any]) -> None:
    active = [
        f"{name}={value!r:.30}"
        for name, idle in idle_values.items()
        if (value := getattr(settings, name, None)) is not None and value != idle
    ]
    if active:
        log.warning(
            f"The repository asks for {', '.join(active)}, which Edgeling does not follow. Its text can differ from "
            "that of transformers' generate with those settings."
        )
