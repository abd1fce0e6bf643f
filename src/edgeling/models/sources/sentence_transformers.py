"""What a repository of sentence-transformers says about its embedding: modules.json, and the files that it names."""

import json
from dataclasses import dataclass
from typing import Any

from torch import nn

from ...errors import ExportError
from ..checkpoint import read_tensors
from ..language.repository import Repository
from ..language.settings import Settings

# Ours, by their name and by the flag that older files set. Several are joined in this order.
_POOLINGS = {
    "cls": ("cls", "pooling_mode_cls_token"),
    "max": ("max", "pooling_mode_max_tokens"),
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "mean-sqrt": ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    "weighted-mean": ("weightedmean", "pooling_mode_weightedmean_tokens"),
    "last": ("lasttoken", "pooling_mode_lasttoken"),
}
_ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU, "Sigmoid": nn.Sigmoid}
_CURE = "Declare its task in a factory."


@dataclass(frozen=True)
class Embedding:
    pooling: list[str]
    project: nn.Module | None
    normalize: bool
    prefix: str
    most_tokens: int | None
    lower_case: bool


def read_embedding(repository: Repository, pretrained: bool) -> Embedding:
    kinds, folders = _modules(repository)
    normalize = kinds[-1:] == ["Normalize"]
    after_pooling = kinds[2 : len(kinds) - normalize]
    if kinds[:2] != ["Transformer", "Pooling"] or folders[0] or set(after_pooling) - {"Dense"}:
        raise ExportError(f"its modules.json has {', '.join(kinds)}, which Edgeling cannot follow. {_CURE}")
    whole, encoder = (
        _optional(repository, name) for name in ("config_sentence_transformers.json", "sentence_bert_config.json")
    )
    if whole.get("truncate_dim"):
        raise whole.unsupported("truncate_dim", _CURE)
    prefix = whole.get("prompts", {}).get(whole.get("default_prompt_name")) or ""
    pooling = Settings.read(repository.require(f"{folders[1]}/config.json"))
    if prefix and not pooling.flag("include_prompt", True):
        raise pooling.unsupported("include_prompt", _CURE)
    layers = [_dense(repository, folder, pretrained) for folder in folders[2 : 2 + len(after_pooling)]]
    return Embedding(
        _pooling(pooling),
        nn.Sequential(*layers).eval() if layers else None,
        normalize,
        prefix,
        encoder.count("max_seq_length") if encoder.get("max_seq_length") else None,
        encoder.flag("do_lower_case"),
    )


def _modules(repository: Repository) -> tuple[list[str], list[str]]:
    """Each one's class and folder."""
    try:
        listed: Any = json.loads(repository.require("modules.json").read_bytes())
        return [entry["type"].rpartition(".")[2] for entry in listed], [entry["path"] for entry in listed]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ExportError("its modules.json is not a list of modules with a type and a path. Copy it again.") from error


def _optional(repository: Repository, name: str) -> Settings:
    return Settings.read(path) if (path := repository.find(name)) else Settings({}, name)


def _pooling(settings: Settings) -> list[str]:
    if (given := settings.get("pooling_mode")) is None:
        return [ours for ours, (_, flag) in _POOLINGS.items() if settings.flag(flag)] or ["mean"]
    by_name = {name: ours for ours, (name, _) in _POOLINGS.items()}
    names = [str(name) for name in (given if isinstance(given, list) else [given])]
    if not set(names) <= set(by_name):
        raise settings.unsupported("pooling_mode", _CURE)
    return [by_name[name] for name in names]


def _dense(repository: Repository, folder: str, pretrained: bool) -> nn.Module:
    settings = Settings.read(repository.require(f"{folder}/config.json"))
    activation = str(settings.get("activation_function", "Tanh")).rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise settings.unsupported("activation_function", _CURE)
    if settings.flag("use_residual"):
        raise settings.unsupported("use_residual", _CURE)
    linear = nn.Linear(settings.count("in_features"), settings.count("out_features"), settings.flag("bias", True))
    if pretrained:
        path = repository.find(f"{folder}/model.safetensors") or repository.require(f"{folder}/pytorch_model.bin")
        try:
            linear.load_state_dict({name.removeprefix("linear."): each for name, each in read_tensors(path).items()})
        except RuntimeError as error:
            raise ExportError(f"{path} does not fit the layer that its config describes. Copy both again.") from error
    return nn.Sequential(linear, _ACTIVATIONS[activation]())
