"""What a language model's file holds besides its method: the named data `edgeling.language`."""

import os
import zlib
from dataclasses import dataclass
from typing import Any

from ..errors import ProgramError
from .container import Chunk, read_named_data
from .tables import Int64, UInt32, decode, encode

KEY = "edgeling.language"
VERSION = 1
_MOST_TOKENIZER_BYTES = 2**28


@dataclass(frozen=True)
class SpecialToken:
    role: str = ""
    """As a chat template names it, such as `eos_token`."""
    text: str = ""


@dataclass(frozen=True)
class Language:
    version: UInt32 = 0
    context: Int64 = 0
    stop_tokens: tuple[Int64, ...] = ()
    tokenizer: bytes = b""
    """A tokenizer.json, compressed by zlib. Empty if the file has none."""
    chat_template: str = ""
    special_tokens: tuple[SpecialToken, ...] = ()
    appends_only: bool = False
    """Whether a call must start at 0 or where the last one ended, as with recurrent state."""
    source_context: Int64 = 0
    """The most tokens that an encoder-decoder model's `encode` takes. 0 for a model that is only a decoder."""
    decoder_start: tuple[Int64, ...] = ()
    """The tokens that such a model's decoder is fed first. They count towards `context`."""

    def named_data(self) -> dict[str, bytes]:
        return {KEY: bytes(encode(self))}

    def summary(self) -> dict[str, Any]:
        parts = {"tokenizer": bool(self.tokenizer), "chat_template": bool(self.chat_template)}
        return {"context": self.context, "stop_tokens": list(self.stop_tokens), **parts}

    def __str__(self) -> str:
        tokenizer, template = ("a" if part else "no" for part in (self.tokenizer, self.chat_template))
        stops = f"stop tokens {', '.join(map(str, self.stop_tokens))}" if self.stop_tokens else "no stop token"
        return f"a context of {self.context} tokens, {tokenizer} tokenizer, {template} chat template, {stops}"

    def tokenizer_json(self) -> bytes:
        stream = zlib.decompressobj()
        try:
            text = stream.decompress(self.tokenizer, _MOST_TOKENIZER_BYTES)
        except zlib.error:
            text = b""
        if not (text and stream.eof):
            raise ProgramError("the file is damaged: its tokenizer cannot be read. Export or copy it again.")
        return text


def compress_tokenizer(text: str) -> bytes:
    return zlib.compress(text.encode(), 9)


def read_language(source: str | os.PathLike[str] | Chunk) -> Language | None:
    """None for a program that is not a language model."""
    if (data := read_named_data(source, KEY)) is None:
        return None
    found = decode(Language, data)
    if found.version != VERSION:
        raise ProgramError(f"the file's language model has version {found.version}. Upgrade Edgeling, or export again.")
    return found
