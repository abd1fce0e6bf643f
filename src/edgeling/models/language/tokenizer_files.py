"""Finding and reading a tokenizer, in each form in which models come with one."""

import codecs
import dataclasses
import logging
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import tokenizers

from ...errors import ExportError, one_line
from .ranked_tokens import read_ranked_tokens
from .repository import Repository
from .vocabulary import Vocabulary

log = logging.getLogger(__name__)

_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_END_TOKENS = ("</s>", "<|end_of_text|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>")
_PLAIN_TEXT = "The quick brown fox jumps over the lazy dog."
_TOKEN_AND_RANK = re.compile(rb"[\w+/=]+ \d+\r?\n")  # A line of Llama 3's tokenizer.model, as "IQ== 0".


def _unreadable(name: object, error: Exception) -> ExportError:
    cause = one_line(error)
    cure = "Run: pip install sentencepiece protobuf" if isinstance(error, ImportError) else "Give a --tokenizer"
    return ExportError(f"cannot read the tokenizer of {name}: {type(error).__name__}: {cause}. {cure}.")


def _from_json(path: Path) -> Vocabulary:
    """The file does not say which tokens end a text, so they are known by their usual names."""
    try:
        tokenizer = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # The library raises nothing narrower.
        raise ExportError(f"'{path}' is not a tokenizer.json: {error}. Give that file, or its folder.") from error
    added = tokenizer.get_added_tokens_decoder()
    return Vocabulary(tokenizer, tuple(index for index, token in added.items() if token.content in _END_TOKENS))


def _from_transformers(loaded: Any) -> Vocabulary:
    named = loaded.chat_template if isinstance(loaded.chat_template, dict) else {"default": loaded.chat_template or ""}
    return Vocabulary(
        tokenizers.Tokenizer.from_str(loaded.backend_tokenizer.to_str()),
        () if loaded.eos_token_id is None else (loaded.eos_token_id,),
        named.get("default", ""),
        {role: text for role, text in loaded.special_tokens_map.items() if isinstance(text, str)},
        named.get("tool_use", ""),
    )


def from_processor(processor: Any) -> Vocabulary:
    """A processor adds tokens to its tokenizer, and has a chat template of its own."""
    found = _from_transformers(processor.tokenizer)
    has_template = isinstance(processor.chat_template, str)
    return dataclasses.replace(found, chat_template=processor.chat_template) if has_template else found


def _from_sentencepiece(path: Path) -> Vocabulary:
    """As Llama 2 uses it. In a folder of its own, so that no file beside it is read."""
    import sentencepiece
    import transformers

    try:
        sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (RuntimeError, OSError) as error:
        raise ExportError(
            f"'{path}' is not a tokenizer. Give a tokenizer.json, a tokenizer.model, or a folder that has one."
        ) from error
    with tempfile.TemporaryDirectory(prefix="edgeling-") as folder:
        shutil.copyfile(path, Path(folder, "tokenizer.model"))
        try:
            return _from_transformers(transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True))
        except Exception as error:
            raise _unreadable(path, error) from error


def _from_file(path: Path) -> Vocabulary:
    try:
        with open(path, "rb") as file:
            start = file.read(256)
    except OSError as error:
        raise ExportError(f"cannot read '{path}': {error.strerror}. Check the path of --tokenizer.") from error
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        return _from_json(path)
    if _TOKEN_AND_RANK.match(start):
        return read_ranked_tokens(path)
    return _from_sentencepiece(path)


def _plain_tokens(tokenizer: tokenizers.Tokenizer) -> list[int]:
    return tokenizer.encode(_PLAIN_TEXT, add_special_tokens=False).ids


def from_repository(repository: Repository) -> Vocabulary | None:
    """As transformers builds it, so that a prompt has the same tokens in both. None if there is no tokenizer."""
    for name in _FILES:
        if path := repository.find(name):
            break
    else:
        return None
    if path.name != "vocab.json" and not repository.find("tokenizer_config.json"):
        return _from_file(path)
    import transformers

    try:
        found = _from_transformers(transformers.AutoTokenizer.from_pretrained(repository.name, trust_remote_code=False))
    except Exception as error:
        raise _unreadable(f"hf:{repository.name}", error) from error
    if path.name != "tokenizer.json":
        return found
    # transformers rebuilds a tokenizer by the name of its class, which some repositories give wrongly.
    stored = _from_json(path).tokenizer
    if _plain_tokens(stored) == _plain_tokens(found.tokenizer):
        return found
    log.warning("transformers splits plain text otherwise than the model's tokenizer.json does. Taking tokenizer.json.")
    return dataclasses.replace(found, tokenizer=stored)


def read_tokenizer(place: str) -> Vocabulary:
    """From a file, a folder or `hf:REPO_OR_DIR`."""
    if not (place.startswith("hf:") or os.path.isdir(place)):
        return _from_file(Path(place))
    if (found := from_repository(Repository(place.removeprefix("hf:")))) is None:
        raise ExportError(f"{place} has none of {', '.join(_FILES)}. Give --tokenizer a folder that has one.")
    return found
