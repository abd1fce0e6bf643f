"""Tiny random models, saved as transformers and as Meta save theirs."""

import json
import math

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

VOCABULARY = 320
CORPUS = ["The quick brown fox jumps over the lazy dog, and then the other dogs follow the fox into the forest."] * 4
TEMPLATE = """{{ bos_token }}
{% for message in messages %}
    {% if message.role not in ['system', 'user', 'assistant'] %}{{ raise_exception('Unknown role') }}{% endif %}
    {% if not message.content %}{% continue %}{% endif %}
[{{ message['role'] }}] {% generation %}{{ message['content'] | tojson }}{% endgeneration %}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt and tools is none %}[assistant]{% endif %}"""
PARAMS = {"dim": 32, "n_layers": 2, "n_heads": 4, "n_kv_heads": 2, "vocab_size": -1, "multiple_of": 32}
PARAMS |= {"ffn_dim_multiplier": 1.3, "norm_eps": 1e-5, "rope_theta": 500000.0, "use_scaled_rope": True}
HIDDEN = 128  # 8 * 32 / 3 is 85, times 1.3 is 110, and that is rounded up.


def byte_tokenizer():
    """It has no merges beyond ASCII, so any other character is split over tokens."""
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def save_tokenizer(folder):
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_tokenizer(), bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_transformers(folder, family="llama", *, dtype=torch.float32, shard="1GB", **settings):
    """The model as transformers loads it back. Its norms and biases are random too, or they could be left out."""
    sizes = {"vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
    config = transformers.AutoConfig.for_model(family, **sizes | {"bos_token_id": 0, "eos_token_id": 1} | settings)
    model, generator = transformers.AutoModelForCausalLM.from_config(config), torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(float("norm" in name), 0.3, generator=generator)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def meta_weights():
    shapes = {"tok_embeddings": (VOCABULARY, 32), "norm": (32,), "output": (VOCABULARY, 32)}
    layer = {"attention_norm": (32,), "ffn_norm": (32,), "attention.wq": (32, 32), "attention.wo": (32, 32)}
    layer |= {"attention.wk": (16, 32), "attention.wv": (16, 32), "feed_forward.w2": (32, HIDDEN)}
    layer |= {"feed_forward.w1": (HIDDEN, 32), "feed_forward.w3": (HIDDEN, 32)}
    shapes |= {f"layers.{index}.{name}": shape for index in range(2) for name, shape in layer.items()}
    generator = torch.Generator().manual_seed(0)
    return {
        f"{name}.weight": (torch.randn(shape, generator=generator) * 0.2 + (len(shape) == 1)).bfloat16()
        for name, shape in shapes.items()
    }


def save_meta(folder, weights=None, **changes):
    """The arguments that name its files."""
    files = {"checkpoint": folder / "consolidated.00.pth", "params": folder / "params.json"}
    torch.save(meta_weights() if weights is None else weights, files["checkpoint"])
    files["params"].write_text(json.dumps(PARAMS | changes))
    return files


def meta_logits(tokens):
    """Of every position, in float64 and with no cache. Neighbouring features are one complex number."""
    weights = {name.removesuffix(".weight"): tensor.double().numpy() for name, tensor in meta_weights().items()}

    def scaled(frequency):
        wavelength = 2 * math.pi / frequency
        if wavelength < 8192 / 4 or wavelength > 8192:
            return frequency / 8 if wavelength > 8192 else frequency
        share = (8192 / wavelength - 1) / 3
        return frequency * (share + (1 - share) / 8)

    turns = np.exp(1j * np.outer(range(len(tokens)), [scaled(500000.0 ** (-pair / 4)) for pair in range(4)]))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[name]

    def head(x, name, index, turned=True):
        features = x @ weights[name][8 * index : 8 * index + 8].T
        return (features.view(complex) * turns).view(float) if turned else features

    x = weights["tok_embeddings"][tokens]
    for layer in ("layers.0.", "layers.1."):
        y, mixed = norm(x, layer + "attention_norm"), []
        for index in range(4):
            scores = head(y, layer + "attention.wq", index) @ head(y, layer + "attention.wk", index // 2).T
            shares = np.tril(np.exp(scores / math.sqrt(8)))
            mixed.append(shares / shares.sum(1, keepdims=True) @ head(y, layer + "attention.wv", index // 2, False))
        x = x + np.hstack(mixed) @ weights[layer + "attention.wo"].T
        y = norm(x, layer + "ffn_norm")
        gate, up = (y @ weights[f"{layer}feed_forward.{name}"].T for name in ("w1", "w3"))
        x = x + gate / (1 + np.exp(-gate)) * up @ weights[layer + "feed_forward.w2"].T
    return norm(x, "norm") @ weights["output"].T


def feed(function, tokens, ends):
    """The logits after each of the runs that end at these positions."""
    starts = (0, *ends[:-1])
    calls = (
        (torch.tensor([tokens[start:end]]), torch.tensor([start])) for start, end in zip(starts, ends, strict=True)
    )
    return torch.cat([function(*call) for call in calls])


def random_tokens(count):
    return torch.randint(VOCABULARY, (count,), generator=torch.Generator().manual_seed(1)).tolist()
