"""What a language model's file holds besides its method: the named data `edgeling.language`."""

import math
import os
import zlib
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any

from ..errors import ProgramError
from .container import Chunk, read_named_data
from .tables import Float64, Int32, Int64, UInt8, UInt32, decode, encode

KEY = "edgeling.language"
VERSION = 2
_MOST_TOKENIZER_BYTES = 2**28


@dataclass(frozen=True)
class SpecialToken:
    role: str = ""
    """As a chat template names it, such as `eos_token`."""
    text: str = ""


@dataclass(frozen=True)
class TokenBound:
    """Tells that a text is too long without tokenizing it."""

    longest: UInt32 = 0
    """The most bytes of a text that one token stands for. 0 if there is no such limit."""
    uncounted: bytes = b""
    """The byte values that the tokenizer may drop."""

    def fewest_tokens(self, text: bytes) -> int:
        return math.ceil(len(text.translate(None, delete=self.uncounted)) / self.longest) if self.longest else 0


@dataclass(frozen=True)
class Gap:
    """What a chat template writes before, between or after messages."""

    text: str = ""
    trims_before: bool = False
    """Whether the message before it loses the white space at its end."""
    trims_after: bool = False
    """Whether the message after it loses the white space at its start."""


class PastThinking(IntEnum):
    """What becomes of an earlier answer's text up to its last `</think>`."""

    KEPT = 0
    DROPPED = 1
    DROPPED_WITH_NEWLINES = 2


@dataclass(frozen=True)
class ChatForm:
    """A compiled chat template, for an optional system message and then the user's and the assistant's in turns."""

    gaps: tuple[Gap, ...] = ()
    """Before the system message, after it, before the user's if that is first, after the user's, after the assistant's,
    and after the user's last."""
    takes_system: bool = False
    takes_blank: bool = False
    """Whether a message may be empty, or only white space."""
    past_thinking: UInt8 = PastThinking.KEPT
    reserved: str = ""
    """Texts that no message may hold, since the template acts on them. A zero byte follows each."""


@dataclass(frozen=True)
class SamplingSettings:
    """The fields are arguments of `LanguageModel.generate`."""

    repetition_penalty: Float64 = 1.0
    temperature: Float64 = 0.0
    top_k: Int32 = 0
    top_p: Float64 = 1.0
    min_p: Float64 = 0.0


@dataclass(frozen=True)
class ImageLayout:
    """What stands in a prompt for an image of so many tiles. Both counts are 0 for one that is not split."""

    rows: UInt8 = 0
    columns: UInt8 = 0
    tokens: tuple[Int32, ...] = ()
    """With one image token for each tile."""


@dataclass(frozen=True)
class Vision:
    """How an image becomes square tiles for the method `see`. native/tasks/generation/image_tiles.h has the steps."""

    image_token: Int32 = 0
    tile_tokens: Int32 = 0
    """The positions that one tile takes."""
    tile_side: Int32 = 0
    longest_side: Int32 = 0
    splits: bool = False
    filter: UInt8 = 0
    resizer: UInt8 = 0
    """This and the filter are numbered as in a task."""
    layouts: tuple[ImageLayout, ...] = ()
    chat_form: ChatForm | None = None
    """For a conversation whose first question has the image."""


@dataclass(frozen=True)
class Language:
    version: UInt32 = 0
    context: Int64 = 0
    stop_tokens: tuple[Int64, ...] = ()
    tokenizer: bytes = b""
    """A tokenizer.json, compressed by zlib. Empty if the file has none, or has it compiled."""
    chat_template: str = ""
    special_tokens: tuple[SpecialToken, ...] = ()
    appends_only: bool = False
    """Whether a call must start at 0 or where the last one ended, as with recurrent state."""
    source_context: Int64 = 0
    """The most tokens that an encoder-decoder model's `encode` takes. 0 for a model that is only a decoder."""
    decoder_start: tuple[Int64, ...] = ()
    """The tokens that such a model's decoder is fed first. They count towards `context`."""
    native_tokenizer: bool = False
    """Whether the file has the tokenizer's tables, as a task does."""
    token_bound: TokenBound | None = None
    chat_forms: tuple[ChatForm, ...] = ()
    """With the template's variable `enable_thinking` unset, true and false. Empty if it runs only in Python."""
    recommended: SamplingSettings | None = None
    tool_template: str = ""
    """Takes the place of `chat_template` where there are tools, if it is not empty."""
    vision: Vision | None = None

    @property
    def prompt_context(self) -> int:
        """The most tokens of a prompt."""
        return self.source_context or self.context

    def named_data(self) -> dict[str, bytes]:
        return {KEY: bytes(encode(self))}

    def summary(self) -> dict[str, Any]:
        return {
            "context": self.context,
            "source_context": self.source_context or None,
            "stop_tokens": list(self.stop_tokens),
            "tokenizer": bool(self.tokenizer) or self.native_tokenizer,
            "native_tokenizer": self.native_tokenizer,
            "chat_template": bool(self.chat_template),
            "native_chat_template": bool(self.chat_forms),
            "takes_image": self.vision is not None,
            "recommended_sampling": asdict(self.recommended) if self.recommended else None,
        }

    def __str__(self) -> str:
        def part(name: str, in_python: object, is_native: object) -> str:
            if is_native:
                return f"a {name}"
            return f"a {name} for Python only" if in_python else f"no {name}"

        source = f" after a prompt of {self.source_context}" if self.source_context else ""
        parts = [
            f"a context of {self.context} tokens{source}",
            part("tokenizer", self.tokenizer, self.native_tokenizer),
            part("chat template", self.chat_template, self.chat_forms),
            f"stop tokens {', '.join(map(str, self.stop_tokens))}" if self.stop_tokens else "no stop token",
        ]
        return ", ".join(parts) + (", takes an image" if self.vision else "")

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
    if not 1 <= found.version <= VERSION:
        raise ProgramError(f"the file's language model has version {found.version}. Upgrade Edgeling, or export again.")
    return found
