"""What a language model's file carries besides its program."""

import logging
from dataclasses import dataclass, replace

from ...errors import ExportError
from ...format import language
from .repository import Repository
from .settings import Settings
from .vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProgramShape:
    context: int
    vocabulary: int
    appends_only: bool = False
    source_context: int = 0
    """For an encoder-decoder model, the most tokens that `encode` takes. `context` is then the decoder's."""
    decoder_start: tuple[int, ...] = ()
    """The tokens that such a model's decoder is fed first, with any that it is forced to begin with."""


def carried_data(shape: ProgramShape, vocabulary: Vocabulary | None, repository: Repository | None) -> dict[str, bytes]:
    record = _record(shape, vocabulary, _declared_stop_tokens(repository) if repository else [])
    return replace(
        record,
        appends_only=shape.appends_only,
        source_context=shape.source_context,
        decoder_start=shape.decoder_start,
    ).named_data()


def _declared_stop_tokens(repository: Repository) -> list[int]:
    paths = [repository.find("generation_config.json"), repository.require("config.json")]
    for path in filter(None, paths):
        settings = Settings.read(path)
        if (declared := settings.get("eos_token_id")) is not None:
            tokens = declared if isinstance(declared, list) else [declared]
            if not all(type(token) is int for token in tokens):
                raise settings.invalid("eos_token_id", "a token id or a list of them")
            return tokens
    return []


def _record(shape: ProgramShape, vocabulary: Vocabulary | None, declared_stops: list[int]) -> language.Language:
    stops = {*declared_stops, *(vocabulary.stop_tokens if vocabulary else ())}
    stop_tokens = tuple(sorted(token for token in stops if 0 <= token < shape.vocabulary))
    if vocabulary is None:
        log.warning("There is no tokenizer, so the file takes and gives token ids. --tokenizer adds one.")
        return language.Language(language.VERSION, shape.context, stop_tokens)
    tokenizer = vocabulary.tokenizer
    if (size := tokenizer.get_vocab_size(with_added_tokens=False)) > shape.vocabulary:
        raise ExportError(
            f"the tokenizer has {size} tokens, but the model has embeddings for {shape.vocabulary}. Give the "
            "--tokenizer that belongs to it."
        )
    tokenizer.no_truncation()
    tokenizer.no_padding()
    special = tuple(language.SpecialToken(role, text) for role, text in sorted(vocabulary.special_tokens.items()))
    compressed = language.compress_tokenizer(tokenizer.to_str())
    return language.Language(
        language.VERSION, shape.context, stop_tokens, compressed, vocabulary.chat_template, special
    )
