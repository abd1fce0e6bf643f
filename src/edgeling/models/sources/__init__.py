"""Turns the MODEL of a command into a module with example inputs."""

import importlib
from dataclasses import replace
from pathlib import Path

import torch

from ...errors import ExportError
from ..checkpoint import read_tensors
from . import local
from .source import Options, Source
from .weights import load_weights

__all__ = ["Options", "Source", "load_source"]

# By prefix: our module, and the extra that it needs.
_LIBRARIES = {
    "timm": ("timm_models", "timm"),
    "torchvision": ("torchvision_models", "torchvision"),
    "hf": ("hugging_face", "transformers"),
}


def load_source(model: str, options: Options) -> Source:
    """Random weights and inputs are seeded, so that one command always gives one model."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        source, is_merged = (
            _with_weights(model, options.weights, options) if options.weights else (_load(model, options), False)
        )
    return source.reparameterized() if options.reparameterize and not is_merged else source


def _with_weights(model: str, path: Path, options: Options) -> tuple[Source, bool]:
    options.refuse("a model with --weights", "pretrained")
    prefix, _, name = model.lower().partition(":")
    from_library = prefix in ("timm", "torchvision")
    if not from_library and not model.rpartition(":")[0].endswith(".py"):
        raise ExportError("--weights applies to timm:NAME, torchvision:NAME and path.py:factory. Leave it out.")
    if prefix == "torchvision" and name.startswith(("googlenet", "inception")):
        raise ExportError(f"a checkpoint does not tell whether {model} had transform_input. Build it in a factory.")
    state = read_tensors(path)
    source = _load(model, replace(options, pretrained=not from_library))
    return load_weights(source, state, path, any_classes=from_library)


def _load(model: str, options: Options) -> Source:
    prefix, _, name = model.partition(":")
    if prefix in _LIBRARIES and name:
        module, extra = _LIBRARIES[prefix]
        try:
            library = importlib.import_module(f"{__name__}.{module}")
        except ModuleNotFoundError as error:
            raise ExportError(
                f'{prefix}: models need the package {error.name}. In the checkout, run: pip install ".[{extra}]"'
            ) from None
        return library.load(name, options)
    path, _, factory = model.rpartition(":")
    if path.endswith(".py"):
        return local.from_factory(Path(path), factory, options)
    if model.lower().endswith(".pt2"):
        return local.from_pt2(Path(model), options)
    hint = {
        ".py": f"Name the function too, as {model}:factory.",
        ".pte": "It is exported already.",
        **dict.fromkeys((".pt", ".pth", ".safetensors", ".ckpt"), "Give it with --weights, beside its MODEL."),
    }.get(Path(model).suffix.lower(), "")
    raise ExportError(
        f"{model!r} is not a MODEL. Give timm:NAME, torchvision:NAME, hf:REPO_OR_DIR, a .pt2 file, or path.py:factory, "
        f"where the factory returns (module, example_inputs). {hint}".rstrip()
    )
