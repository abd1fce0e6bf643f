"""For language models."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ...errors import ExportError
from . import given, value
from .model import ModelOptions

if TYPE_CHECKING:
    from ...models.sources import Source


def _is_language_model(model: str) -> bool:
    from ...models.language.repository import Repository

    prefix, _, name = model.partition(":")
    return model == "llama" or (prefix == "hf" and bool(name) and Repository(name).holds_generator())


@dataclass(frozen=True)
class LanguageOptions:
    max_context: Annotated[
        int | None, value("N", "For a language model, the tokens that its cache holds. [default: up to 2048]", min=2)
    ] = None
    checkpoint: Annotated[Path | None, value("FILE", "For llama, the weights in Meta's layout.")] = None
    params: Annotated[Path | None, value("FILE", "For llama, its params.json.")] = None
    tokenizer: Annotated[
        str | None, value("FILE", "A tokenizer.json, a tokenizer.model, a folder or hf:REPO. [default: hf:'s own]")
    ] = None

    @property
    def files(self) -> list[Path]:
        """Which the output must not replace."""
        return [Path(path) for path in (self.checkpoint, self.params, self.tokenizer) if path]

    def recipe_name(self, model: str, quantize: str | None) -> str | None:
        from ...models.language.compilation import recipe_name

        return recipe_name(quantize) if quantize and _is_language_model(model) else quantize

    def calibration(self, source: "Source", recipe: Any) -> Any:
        """In place of the user's. None for any other kind of model."""
        from ...models.language.compilation import random_calibration
        from ...models.language.decoder import Decoder

        return random_calibration(source.model, recipe) if isinstance(source.model, Decoder) else None

    def load(self, model: str, loading: ModelOptions) -> "Source":
        """Any kind of model. An option that would do nothing for its kind is an error."""
        is_language = _is_language_model(model)
        foreign = given(loading) | {"no_pretrained": False} if is_language else given(self)
        for name in (name for name, option in foreign.items() if option):
            kind = "a language model, whose one size is --max-context" if is_language else model
            raise ExportError(f"--{name.replace('_', '-')} does not apply to {kind}. Leave it out.")
        if not is_language:
            return loading.load(model)
        from ...models.language.source import load_language_model

        return load_language_model(model, **given(self), pretrained=not loading.no_pretrained)
