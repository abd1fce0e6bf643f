"""The options that `generate` and `chat` share, and what they mean to a language model."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .console import log
from .options import flag, value

if TYPE_CHECKING:
    from ..language import LanguageModel

System = Annotated[str | None, value("TEXT", "The chat's system message.")]
Messages = Annotated[Path | None, value("FILE", "A JSON list of the chat's messages so far, with any tool calls.")]
Tools = Annotated[Path | None, value("FILE", "A JSON list of the tools that the model may call, as schemas.")]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="A chat template's variable, as enable_thinking=false. May be repeated."
    ),
]
Temperature = Annotated[float, value("T", "0 takes the likeliest token, and more samples.")]
TopK = Annotated[int, value("K", "Sample from this many of the likeliest tokens. 0 is all.")]
TopP = Annotated[float, value("P", "Sample from the likeliest tokens that have this share.")]
MinP = Annotated[float, value("P", "Sample from the tokens that are at least P times as likely as the likeliest.")]
RepetitionPenalty = Annotated[float, value("R", "Above 1, the tokens so far become less likely.")]
Recommended = Annotated[bool, flag("--recommended", "Sample as the model's makers advise, where no option differs.")]
Seed = Annotated[int | None, value("N", "Makes sampling repeatable. [default: random]")]
Stop = Annotated[list[str] | None, value("TEXT", "End before this text. May be repeated.")]

_SAMPLING_DEFAULTS = {"repetition_penalty": 1, "temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0}
_WORDS = {"true": True, "false": False, "none": None}


def sampling_arguments(context: typer.Context, model: "LanguageModel") -> dict[str, Any]:
    """For `generate`: the command's sampling options, over the recommended settings if those are asked for."""
    given = {name: context.params[name] for name in _SAMPLING_DEFAULTS if _is_given(context, name)}
    recommended = model.recommended_sampling if context.params["recommended"] else {}
    if context.params["recommended"] and not recommended:
        log.warning("The model's makers recommend no sampling settings, so --recommended changes nothing.")
    arguments = recommended | given
    for name in ("top_k", "top_p", "min_p"):
        if name in given and given[name] != _SAMPLING_DEFAULTS[name] and not arguments.get("temperature"):
            log.warning(
                f"--{name.replace('_', '-')} does nothing at temperature 0. Add --temperature 0.8, or the like."
            )
    return arguments


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def template_arguments(variables: list[str] | None, tools: Path | None) -> dict[str, Any]:
    return {"variables": dict(map(_variable, variables or ())), "tools": _read_objects("--tools", tools)}


def opening_messages(system: str | None, file: Path | None) -> list[dict[str, Any]]:
    earlier = _read_objects("--messages", file)
    if system is None:
        return earlier
    if earlier and earlier[0].get("role") == "system":
        raise InputError(f"{file} has a system message already. Leave out --system.")
    return [{"role": "system", "content": system}, *earlier]


def token_ids(option: str, text: str) -> list[int]:
    words = text.strip(" []").replace(",", " ").split()
    if not all(re.fullmatch(r"-?[0-9]{1,20}", word) for word in words):
        raise InputError(f"{option} is {text!r:.60}. Give token ids, as 1,2,3.")
    return list(map(int, words))


def _variable(setting: str) -> tuple[str, Any]:
    """The value is JSON, or a word of Python's such as False, or else text."""
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not (equals and name.isidentifier()):
        raise InputError(f"--set is {setting!r:.60}. Write it as NAME=VALUE, such as enable_thinking=false.")
    try:
        parsed = _WORDS[text.lower()] if text.lower() in _WORDS else json.loads(text)
    except (ValueError, RecursionError):
        parsed = text
    # Templates ask whether it `is false`, so 0 or "off" would leave thinking on.
    if name == "enable_thinking" and not isinstance(parsed, bool):
        raise InputError(f"enable_thinking is {text!r:.60}. Give true or false.")
    return name, parsed


def _read_objects(option: str, path: Path | None) -> list[dict[str, Any]]:
    if path is None:
        return []
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}. Correct it.") from None
    if not (isinstance(found, list) and all(isinstance(item, dict) for item in found)):
        raise InputError(f"{option} takes a JSON list of objects, as [{{...}}], and {path} is not one. Correct it.")
    return found
