"""Llama as Meta publishes it: a checkpoint and its params.json."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch

from ...errors import ExportError
from .architecture import Architecture
from .checkpoint import read_checkpoint
from .context import choose_context
from .decoder import Decoder
from .rope import Rope, read_rope
from .settings import Settings
from .weights import Layout, load_decoder, random_decoder

_LAYOUT = Layout(
    layer="layers.{}.",
    names={
        "embedding": "tok_embeddings",
        "norm": "norm",
        "head": "output",
        "attention_norm": "attention_norm",
        "feed_forward_norm": "ffn_norm",
        **{role: f"attention.w{role}" for role in "qkv"},
        "output": "attention.wo",
        "gate": "feed_forward.w1",
        "down": "feed_forward.w2",
        "up": "feed_forward.w3",
    },
    derived=("rope.freqs", "freqs_cis", "freqs_cos", "freqs_sin", "attention.mask", ".cache_k", ".cache_v"),
    interleaved=True,
)
_READ = {
    *("dim", "n_layers", "n_heads", "n_kv_heads", "head_dim", "vocab_size", "norm_eps", "tie_word_embeddings"),
    *("hidden_dim", "multiple_of", "ffn_dim_multiplier"),
    *("rope_theta", "use_scaled_rope", "rope_scale_factor", "max_seq_len"),
}
_HARMLESS = {"max_batch_size", "dropout", "use_kv_cache", "model_parallel_size"}
# By width and depth. Llama 3.2 1B and 3B need another factor than the rest, and their params.json does not say so.
_SCALE_FACTORS = {(2048, 16): 32, (3072, 28): 32}


def _hidden(params: Settings) -> int:
    """Two thirds of four times the width, scaled, and rounded up."""
    if params.get("hidden_dim") is not None:
        return params.count("hidden_dim")
    scaled = int(params.number("ffn_dim_multiplier", 1) * (8 * params.count("dim") // 3))
    multiple = params.count("multiple_of", 256)
    return math.ceil(scaled / multiple) * multiple


def _rope(params: Settings, head_dim: int) -> Rope:
    scaling = {"rope_theta": params.get("rope_theta", 10_000)}
    if params.flag("use_scaled_rope"):
        usual = _SCALE_FACTORS.get((params.count("dim"), params.count("n_layers")), 8)
        scaling |= {"rope_type": "llama3", "factor": params.number("rope_scale_factor", usual)}
        scaling |= {"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}
    trained = None if params.get("max_seq_len") is None else params.count("max_seq_len")
    return read_rope(Settings(scaling, params.origin), head_dim, trained)


def _vocabulary(params: Settings, tensors: Mapping[str, torch.Tensor] | None) -> int:
    """Meta writes -1 where its code asks the tokenizer."""
    if params.get("vocab_size", -1) != -1 or tensors is None:
        return params.count("vocab_size")
    table = tensors.get("tok_embeddings.weight")
    if table is None or table.dim() != 2 or not len(table):
        raise ExportError("the checkpoint lacks the matrix 'tok_embeddings.weight'. Give one in Meta's layout.")
    return len(table)


def _architecture(params: Settings, vocabulary: int, max_context: int | None, cache: str) -> Architecture:
    width, heads = params.count("dim"), params.count("n_heads")
    head_dim = params.count("head_dim", width // heads or 1)
    rope = _rope(params, head_dim)
    return Architecture(
        vocabulary=vocabulary,
        width=width,
        layers=params.count("n_layers"),
        heads=heads,
        kv_heads=params.count("n_kv_heads", heads),
        head_dim=head_dim,
        hidden=_hidden(params),
        norm_eps=params.number("norm_eps", 1e-5),
        rope=rope,
        context=choose_context(max_context, rope.reach, {}),
        tied=params.flag("tie_word_embeddings"),
        cache=cache,
    )


def load(checkpoint: Path | None, params_path: Path, max_context: int | None = None, cache: str = "float32") -> Decoder:
    """Without a checkpoint, the weights are random."""
    params = Settings.read(params_path)
    if "hidden_size" in params.values and "dim" not in params.values:
        raise ExportError(f"'{params_path}' is a Hugging Face config. Export its folder, as hf:{params_path.parent}.")
    for key in sorted(params.values.keys() - _READ - _HARMLESS):
        if params.get(key):
            raise params.unsupported(key, "If it does not change what the model computes, remove it.")
    tensors = read_checkpoint([checkpoint]) if checkpoint else None
    shape = _architecture(params, _vocabulary(params, tensors), max_context, cache)
    return random_decoder(shape) if tensors is None else load_decoder(tensors, shape, _LAYOUT, params.origin)
