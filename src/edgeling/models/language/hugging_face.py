"""Any causal language model of transformers: its own code, on a static cache."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from ...errors import ExportError, one_line
from . import experts
from .agreement import reaches_last_position, require_agreement, trial_text, uncached_logits
from .cache import StaticCache, bytes_per_token
from .cached_model import CachedModel, probe_cache
from .checkpoint import read_checkpoint
from .families import refusal_of_family
from .positions import context_for, fix_frequencies, trained_positions
from .pretrained import randomize_weights, with_checkpoint
from .repository import SEEING_FAMILIES, Repository
from .settings import Settings
from .weights import require_memory

_UNSUPPORTED = ("quantization_config", "rope_interleaved", "dual_chunk_attention_config")


def _special_float(record: dict[str, Any]) -> Any:
    """transformers saves infinity, which JSON lacks, as {"__float__": "Infinity"}."""
    return float(record["__float__"]) if record.get("__float__") in ("Infinity", "-Infinity", "NaN") else record


def _read_config(repository: Repository) -> Any:
    stored = Settings(Settings.read(repository.require("config.json")).values, "config.json")
    family = stored.get("model_type")
    if not isinstance(family, str) or family not in transformers.CONFIG_MAPPING:
        raise ExportError(
            f"hf:{repository.name} is a language model whose 'model_type' is {family!r}, which transformers "
            f"{transformers.__version__} does not know. No code from a repository is run, so upgrade transformers."
        )
    for key in _UNSUPPORTED:
        if stored.get(key):
            raise stored.unsupported(key)
    if stored.get("is_causal") is False:
        raise stored.unsupported("is_causal")
    # These would choose code, which may lie in another repository.
    values = {key: value for key, value in stored.values.items() if not key.endswith("_implementation")}
    values = json.loads(json.dumps(values), object_hook=_special_float)
    try:
        kind: Any = transformers.CONFIG_MAPPING[family]
        config = kind.from_dict(values)
    except Exception as error:
        raise ExportError(f"config.json is not valid: {one_line(error)}. Correct it.") from error
    heads, key_heads = stored.get("num_attention_heads"), stored.get("num_key_value_heads")
    if isinstance(heads, int) and isinstance(key_heads, int) and key_heads > 0 and heads % key_heads:
        raise ExportError(
            f"the model has {heads} attention heads, which {key_heads} key-value heads do not divide. Correct "
            "config.json."
        )
    return config


def _build(config: Any) -> Any:
    """PyTorch's attention operator cannot cap the scores, so a model that does keeps its spelled-out attention."""
    is_capped = getattr(config.get_text_config(decoder=True), "attn_logit_softcapping", None)
    sees = config.model_type in SEEING_FAMILIES
    kind = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    return kind.from_config(
        config,
        dtype=torch.float32,
        trust_remote_code=False,
        attn_implementation="eager" if is_capped else None,
        experts_implementation="eager",
    )


@contextlib.contextmanager
def _refusing(family: str, step: str) -> Iterator[None]:
    """A family's code can fail in any way."""
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, ExportError)
        cause = str(error) if is_ours else f"{step} fails with {type(error).__name__}: {one_line(error)}."
        raise refusal_of_family(family, cause) from error


def _load_model(repository: Repository, config: Any, pretrained: bool) -> Any:
    with _refusing(config.model_type, "building it from config.json"), torch.device("meta"):
        skeleton = _build(config)
    require_memory(4 * skeleton.num_parameters())
    if not pretrained:
        model = _build(config)
        randomize_weights(model)
        return model
    tensors = read_checkpoint(repository.weight_files())
    try:
        return with_checkpoint(skeleton, tensors)
    except (RuntimeError, ValueError) as error:
        if isinstance(error, ExportError):
            raise
        raise ExportError(
            f"transformers cannot fit the checkpoint to config.json: {one_line(error)}. Copy the model again."
        ) from error


@torch.no_grad()
def with_static_cache(model: Any, context: int, precision: str = "float32") -> CachedModel:
    """The model is changed, and becomes a part of the result. It is refused unless the cache changes no answer."""
    model.eval().requires_grad_(False)
    family, text_config = model.config.model_type, model.config.get_text_config(decoder=True)
    with _refusing(family, "its own forward pass"):
        text = trial_text(model.get_input_embeddings().weight.shape[0], context)
        expected = uncached_logits(model, text)
        probed = probe_cache(model)
    # The comparison needs a whole cache in float32, since a family may go wrong only on a long one.
    compared_bytes = 0 if precision == "float32" else context * bytes_per_token(probed, "float32")
    require_memory(4 * model.num_parameters() + compared_bytes, context * bytes_per_token(probed, precision), context)

    def cached_model(kept_as: str) -> CachedModel:
        return CachedModel(model, StaticCache(probed, context, kept_as), vocabulary=expected.shape[1]).eval()

    with _refusing(family, "its code, on a static cache,"):
        fix_frequencies(model)
        model.set_experts_implementation(experts.IMPLEMENTATION)
        require_agreement(cached_model("float32"), text, expected)
    trained = trained_positions(text_config)
    if trained and context > trained and not reaches_last_position(cached_model(precision)):
        raise ExportError(
            f"the context is {context} tokens, but the model has positions for {trained}. Pass --max-context "
            f"{trained} or less."
        )
    return cached_model(precision)


def load(name: str, max_context: int | None = None, pretrained: bool = True, cache: str = "float32") -> CachedModel:
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    repository = Repository(name)
    config = _read_config(repository)
    context = context_for(config.get_text_config(decoder=True), max_context)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = _load_model(repository, config, pretrained)
    return with_static_cache(model, context, cache)
