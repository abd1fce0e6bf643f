"""Each family and each kind of RoPE beside transformers, and what is refused."""

import json

import pytest
import safetensors.torch
import torch
from language.tiny import edit_json, feed, random_tokens, save_transformers

import edgeling
from edgeling import ExportError
from edgeling.models.language import hugging_face

ENDS = (7, 8, 9, 40, 41, 64)
ORIGINAL = {"original_max_position_embeddings": 64}
LONGROPE = {"short_factor": [1.0, 1.5, 2.0, 4.0], "long_factor": [2.0, 4.0, 8.0, 9.0], **ORIGINAL}
VARIANTS = {
    "tied bfloat16 in shards": ("llama", {"tie_word_embeddings": True, "dtype": torch.bfloat16, "shard": "10KB"}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4, "rms_norm_eps": 0.1}),
    "mistral": ("mistral", {"sliding_window": 16, "num_key_value_heads": 1}),
    "qwen2": ("qwen2", {"sliding_window": 8, "use_sliding_window": False, "dtype": torch.float16}),
    "qwen3": ("qwen3", {"head_dim": 16, "attention_bias": True}),
}
SCALINGS = [
    {"type": "linear", "factor": 4.0},
    {"rope_type": "dynamic", "factor": 4.0},
    {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 8.0, **ORIGINAL},
    {"type": "yarn", "factor": 8.0, **ORIGINAL},
    {"rope_type": "yarn", "factor": 8.0, "beta_fast": 4, "beta_slow": 0.5, "truncate": False, **ORIGINAL},
    {"rope_type": "yarn", "factor": 8.0, "mscale": 2.0, "mscale_all_dim": 0.5, **ORIGINAL},
    {"rope_type": "yarn", "factor": 2.0, "attention_factor": 0.7},
    {"rope_type": "longrope", **LONGROPE},
    {"rope_type": "longrope", "factor": 2.0, **LONGROPE},
]


def assert_like(function, reference):
    tokens = random_tokens(ENDS[-1])
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0, [end - 1 for end in ENDS]]
    torch.testing.assert_close(feed(function, tokens, ENDS), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.full
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_family_matches_transformers(variant, tmp_path):
    family, settings = VARIANTS[variant]
    reference = save_transformers(tmp_path, family, **settings)
    assert_like(edgeling.load(edgeling.language.export(f"hf:{tmp_path}", max_context=64).buffer), reference)


@pytest.mark.parametrize("scaling", SCALINGS, ids=lambda scaling: str(next(iter(scaling.values()))))
def test_scaled_rope_matches_transformers(scaling, tmp_path):
    """In the spelling that published models have."""
    reference = save_transformers(tmp_path, rope_theta=300.0, rope_scaling=dict(scaling))
    config = json.loads((tmp_path / "config.json").read_text())
    del config["rope_parameters"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"rope_theta": 300.0, "rope_scaling": scaling}))
    assert_like(hugging_face.load(str(tmp_path), 64), reference)


def test_a_pickled_checkpoint_with_both_tied_tensors_is_read(tmp_path):
    reference = save_transformers(tmp_path, tie_word_embeddings=True)
    (tmp_path / "model.safetensors").unlink()
    torch.save(reference.state_dict(), tmp_path / "pytorch_model.bin")
    decoder = hugging_face.load(str(tmp_path))
    assert decoder.model.lm_head.weight is decoder.model.get_input_embeddings().weight
    assert_like(decoder, reference)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("llama", {"model_type": "alpaca"}, "'model_type' is 'alpaca', which transformers .* does not know"),
        ("llama", {"hidden_act": "spiral"}, "family 'llama' .* building it from config.json fails .*spiral"),
        ("llama", {"quantization_config": {"bits": 4}}, "'quantization_config'"),
        ("llama", {"rope_interleaved": True}, "'rope_interleaved'"),
        ("llama", {"rope_parameters": {"rope_type": "spiral", "rope_theta": 100.0}}, "'rope_type' to 'spiral'"),
        ("llama", {"rope_scaling": SCALINGS[1], "max_position_embeddings": 64}, "'rope_type'.* --max-context 64"),
        ("llama", {"rope_scaling": SCALINGS[-1]}, "'rope_type'.* --max-context 64"),
        ("llama", {"num_hidden_layers": 3}, "lacks 'model.layers.2.input_layernorm.weight'"),
        ("llama", {"num_hidden_layers": 1}, "has 'model.layers.1.input_layernorm.weight' and 8 more"),
        ("llama", {"intermediate_size": 96}, r"'model.layers.0.mlp.down_proj.weight' is \[32, 64\].* \[32, 96\]"),
        ("llama", {"num_key_value_heads": 3}, "4 attention heads, which 3"),
        ("llama", {"tie_word_embeddings": True}, "'lm_head.weight' to 'model.embed_tokens.weight', but they differ"),
        ("qwen2", {"model_type": "llama"}, "has 'model.layers.0.self_attn.k_proj.bias'"),
    ],
)
def test_a_config_that_cannot_be_met_is_refused_by_name(family, changes, message, tmp_path):
    save_transformers(tmp_path, family)
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(ExportError, match=message):
        hugging_face.load(str(tmp_path), 65)


def test_the_default_context_ends_where_the_frequencies_would_change(tmp_path):
    save_transformers(tmp_path, rope_scaling=dict(SCALINGS[-1]))
    assert hugging_face.load(str(tmp_path)).context == 64


def test_a_context_beyond_the_learned_positions_is_refused(tmp_path):
    save_transformers(tmp_path, "gpt2", max_position_embeddings=40)
    assert hugging_face.load(str(tmp_path)).context == 40
    with pytest.raises(ExportError, match=r"has positions for 40. Pass --max-context 40"):
        hugging_face.load(str(tmp_path), 41)


def test_missing_and_damaged_weights_are_refused(tmp_path):
    save_transformers(tmp_path, shard="50KB")
    first = min(tmp_path.glob("*.safetensors"))
    tensors = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(first).items()}
    next(iter(tensors.values())).view(-1)[3] = torch.nan
    for damage, message in (
        (lambda: safetensors.torch.save_file(tensors, first), f"'{next(iter(tensors))}' holds a NaN"),
        (lambda: first.write_bytes(first.read_bytes()[:-9]), f"cannot read .*{first.name}"),
        (first.unlink, f"has no {first.name}"),
        ((tmp_path / "model.safetensors.index.json").unlink, "has no model.safetensors .* --no-pretrained"),
    ):
        damage()
        with pytest.raises(ExportError, match=message):
            hugging_face.load(str(tmp_path))
