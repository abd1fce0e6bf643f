"""A caller's messages, tools and template variables, as the text of a prompt."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..format.language import Language

if TYPE_CHECKING:
    from ..models.language.chat_template import ChatTemplate

log = logging.getLogger(__name__)


class ConversationWriter:
    def __init__(self, language: Language) -> None:
        self._language = language
        self._templates: dict[str, ChatTemplate] = {}
        self._ignored: set[str] = set()

    def write(
        self,
        messages: Sequence[Any],
        variables: Mapping[str, Any] | None,
        tools: Sequence[Any] | None,
        has_image: bool = False,
    ) -> str:
        if not isinstance(tools, list | tuple | None) or not all(isinstance(tool, Mapping) for tool in tools or ()):
            raise InputError(f"the tools are {tools!r:.60}. Give a list, with a JSON schema for each.")
        if not isinstance(variables, Mapping | None) or {"messages", "tools"} & {*(variables or ())}:
            raise InputError(
                f"the template variables are {variables!r:.60}. Give values by their names, other than the messages "
                "and the tools."
            )
        template = self._template(has_tools=bool(tools))
        if tools and "tools" not in template.variables:
            raise InputError(
                "the file's chat template takes no tools, so the model would not see them. Describe them in the system "
                "message, or export a model that is made for tools."
            )
        for name in {*(variables or ())} - template.variables - self._ignored:
            log.warning(f"The chat template has no variable {name!r}, so that changes nothing.")
            self._ignored.add(name)
        if self._language.vision:
            from ..models.language.chat_template import in_parts

            messages = in_parts(messages, has_image)
        return template.render(messages, {**(variables or {}), "tools": list(tools) if tools else None})

    def _template(self, has_tools: bool) -> ChatTemplate:
        language = self._language
        source = language.tool_template if has_tools and language.tool_template else language.chat_template
        if not source:
            raise InputError(
                "the file has no chat template. Use `edgeling generate` without --chat, or export a model that is made "
                "for chat."
            )
        if source not in self._templates:
            from ..models.language.chat_template import ChatTemplate  # Only a chat needs Jinja.

            special_tokens = {token.role: token.text for token in language.special_tokens}
            self._templates[source] = ChatTemplate(source, special_tokens)
        return self._templates[source]
