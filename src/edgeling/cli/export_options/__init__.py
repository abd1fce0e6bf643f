"""The options of `edgeling export`, in groups. A group is a dataclass whose fields are declared as Typer declares
parameters. In a target's group they have the names of the target's own arguments, and None stands for not given."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def value(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **settings)


def given(*groups: Any) -> dict[str, Any]:
    """Only the options that the user gave, since each target takes its own."""
    return {name: option for group in groups for name, option in vars(group).items() if option is not None}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each parameter that is a group, in that parameter's place."""
    groups: dict[str, Any] = {}
    spread: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            spread += inspect.signature(groups[name]).parameters.values()
        else:
            spread.append(parameter)

    @functools.wraps(command)
    def gather(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{field.name: options.pop(field.name) for field in dataclasses.fields(group)})
        command(**options)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in spread]
    gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gather
