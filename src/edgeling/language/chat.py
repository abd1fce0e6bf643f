"""A conversation as a prompt, by the file's Jinja template. The template is the file's own, so it runs in a sandbox."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox

from ..errors import InputError, ProgramError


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


def render_chat(template: str, special_tokens: Mapping[str, str], messages: Sequence[Mapping[str, Any]]) -> str:
    """The text ends where the assistant's answer begins."""
    for message in messages:
        if not (isinstance(message, Mapping) and isinstance(message.get("role"), str) and "content" in message):
            raise InputError(f"a message is {message!r:.60}. Write it as {{'role': 'user', 'content': TEXT}}.")
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _GenerationBlocks]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_refuse, strftime_now=lambda form: datetime.datetime.now().strftime(form)
    )
    variables = {"messages": list(messages), "add_generation_prompt": True, "tools": None, "documents": None}
    try:
        return environment.from_string(template).render({**special_tokens, **variables})
    except InputError:
        raise
    except Exception as error:  # A template can raise whatever Python can.
        raise ProgramError(
            f"the file's chat template fails: {type(error).__name__}: {error}. Write the prompt out, without --chat."
        ) from error
