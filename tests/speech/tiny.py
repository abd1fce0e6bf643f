"""Tiny encoder-decoder repositories with random weights. `python -m speech.tiny FILE` writes a golden Whisper."""

import sys
import tempfile

import numpy as np
import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

RATE = 16_000
LANGUAGES = ["de", "en", "ht"]
_SPECIAL = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe", "startofprev", "notimestamps"]
TOKENS = {name: 256 + number for number, name in enumerate(_SPECIAL)}
FIRST_TIMESTAMP = TOKENS["notimestamps"] + 1
SIZES = {
    **{f"{half}_layers": 1 for half in ("encoder", "decoder")},
    **{f"{half}_attention_heads": 2 for half in ("encoder", "decoder")},
    **{f"{half}_ffn_dim": 32 for half in ("encoder", "decoder")},
    "d_model": 32,
}
GOLDEN_SIZES = SIZES | {"d_model": 16, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}


def randomized(model):
    """Large enough that each token depends on the source and on the tokens before it."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        drawn = torch.randn(parameter.shape, generator=generator)
        if parameter.dim() == 1:
            parameter.data += 0.1 * drawn
        else:
            is_table = any(word in name for word in ("embed", "shared"))
            parameter.data = drawn * (0.4 if is_table else 1.5 * parameter[0].numel() ** -0.5)
    return model.eval()


def save_whisper(folder, multilingual=True, sizes=SIZES, **settings):
    """Its window is a second long, and its words are single bytes."""
    letters = bytes_to_unicode()
    special = [f"<|{name}|>" for name in _SPECIAL]
    vocabulary = {letters[byte]: byte for byte in range(256)} | {special[0]: 256}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": special[1:]})
    tokenizer.save_pretrained(folder)
    transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=1).save_pretrained(folder)

    end = TOKENS["endoftext"]
    ids = {"decoder_start_token_id": TOKENS["startoftranscript"], "eos_token_id": end, "pad_token_id": end}
    config = transformers.WhisperConfig(
        vocab_size=FIRST_TIMESTAMP + 51,
        num_mel_bins=8,
        max_source_positions=50,
        max_target_positions=20,
        bos_token_id=end,
        begin_suppress_tokens=None,
        **ids,
        **sizes,
    )
    model = randomized(transformers.WhisperForConditionalGeneration(config))
    model.proj_out.weight.data[end] *= 3  # So that some windows end before the context is full.
    if multilingual:
        settings["lang_to_id"] = {f"<|{code}|>": TOKENS[code] for code in LANGUAGES}
        settings["task_to_id"] = {task: TOKENS[task] for task in ("translate", "transcribe")}
        settings.setdefault("forced_decoder_ids", [[1, None], [2, TOKENS["transcribe"]]])
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=multilingual,
        no_timestamps_token_id=TOKENS["notimestamps"],
        max_initial_timestamp_index=10,
        max_length=20,
        suppress_tokens=[*range(32), *range(100, 120)],
        begin_suppress_tokens=[FIRST_TIMESTAMP + 1, end],
        **ids,
        **settings,
    )
    model.save_pretrained(folder)
    return folder


def sound(seconds, seed=0):
    """A wavering tone with bursts of noise, and a silent stretch."""
    generator = np.random.default_rng(seed)
    time = np.arange(round(seconds * RATE)) / RATE
    pitch, pace = generator.uniform(100, 3000), generator.uniform(1, 9)
    noise = generator.normal(0, 0.1, len(time)) * (np.sin(pace * time) > 0.5)
    samples = 0.3 * np.sin(2 * np.pi * pitch * time + 40 * np.sin(pace * time)) + noise
    samples[len(time) // 3 : len(time) // 2] = 0
    return samples.astype(np.float32)


def features_of(folder, samples):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    whole = {"truncation": False, "padding": "longest"} if len(samples) > extractor.n_samples else {}
    return extractor(samples, sampling_rate=RATE, return_tensors="pt", **whole).input_features


if __name__ == "__main__":
    from cli.commands import edgeling

    with tempfile.TemporaryDirectory() as place:
        edgeling("export", f"hf:{save_whisper(place, sizes=GOLDEN_SIZES)}", "--max-batch", 1, "-o", sys.argv[1])
