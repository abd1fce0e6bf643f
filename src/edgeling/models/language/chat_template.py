"""A conversation as a prompt, by the file's Jinja template. The template is the file's own, so it runs in a sandbox."""

import datetime
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox

from ...errors import InputError, ProgramError


class _GenerationBlocks(jinja2.ext.Extension):
    """Templates mark the assistant's words for training. Here the mark does nothing."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"the chat template refuses these messages: {str(reason).rstrip('.')}. Change them.")


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _environment() -> jinja2.Environment:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _GenerationBlocks]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_refuse, strftime_now=lambda form: datetime.datetime.now().strftime(form)
    )
    return environment


def _failure(error: Exception) -> ProgramError:
    return ProgramError(
        f"the file's chat template fails: {type(error).__name__}: {error}. Write the prompt out, without --chat."
    )


def _is_message(message: Any) -> bool:
    has_role = isinstance(message, Mapping) and isinstance(message.get("role"), str)
    return has_role and ("content" in message or "tool_calls" in message)


class ChatTemplate:
    """It sees what it would in transformers."""

    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self._special_tokens = special_tokens
        environment = _environment()
        try:
            self.syntax = environment.parse(source)
            self._template = environment.from_string(source)
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise _failure(error) from error

    @functools.cached_property
    def variables(self) -> set[str]:
        """The names that it reads."""
        return {name.name for name in self.syntax.find_all(jinja2.nodes.Name) if name.ctx == "load"}

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]) -> str:
        """The text ends where the assistant's answer begins."""
        for message in messages:
            if not _is_message(message):
                raise InputError(f"a message is {message!r:.60}. Write it as {{'role': 'user', 'content': TEXT}}.")
        defaults = {**self._special_tokens, "add_generation_prompt": True, "tools": None, "documents": None}
        try:
            return self._template.render({**defaults, **variables, "messages": list(messages)})
        except InputError:
            raise
        except Exception as error:  # A template can raise whatever Python can.
            raise _failure(error) from error
