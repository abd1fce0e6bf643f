"""A tokenizer, with what goes with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import tokenizers


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: tokenizers.Tokenizer
    stop_tokens: tuple[int, ...] = ()
    chat_template: str = ""
    special_tokens: Mapping[str, str] = field(default_factory=dict)
    """Their texts, by the names that a chat template uses."""
    tool_template: str = ""
    """The chat template for a conversation with tools, where that is another one."""
