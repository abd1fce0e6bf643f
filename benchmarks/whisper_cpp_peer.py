"""Writes a Whisper of transformers in whisper.cpp's file format."""

import struct
from pathlib import Path

import numpy as np

from edgeling.format import write_atomically

_MAGIC = 0x67676D6C
_FLOAT32, _FLOAT16, _Q8_0 = 0, 1, 8
# For each precision, the file's type and that of a matrix. 2000 marks the second version of quantized blocks.
_TYPES = {"float16": (1, _FLOAT16), "int8": (2007, _Q8_0)}
_RENAMED = {
    "model.": "",
    "layers.": "blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn.": "attn.",
    "encoder_attn.": "cross_attn.",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def _integers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _q8_0(matrix: np.ndarray) -> bytes:
    """Each 32 weights are a float16 scale and their levels."""
    groups = matrix.reshape(-1, 32)
    scales = np.abs(groups).max(1) / 127
    blocks = np.zeros(len(groups), [("scale", "<f2"), ("levels", "i1", 32)])
    blocks["scale"], blocks["levels"] = scales, np.rint(groups / np.where(scales, scales, 1)[:, None])
    return blocks.tobytes()


def _tensor(name: str, values: np.ndarray, matrix_type: int) -> bytes:
    for old, new in _RENAMED.items():
        name = name.replace(old, new)
    is_matrix = values.ndim == 2 and "positional" not in name
    # A convolution's weights are never quantized.
    kind = matrix_type if is_matrix else _FLOAT16 if values.ndim == 3 else _FLOAT32
    if "conv" in name and values.ndim == 1:
        values = values[:, None]
    data = _q8_0(values) if kind == _Q8_0 else values.astype("<f2" if kind == _FLOAT16 else "<f4").tobytes()
    return _integers(values.ndim, len(name), kind, *values.shape[::-1]) + name.encode() + data


def write_ggml(model: str, precision: str, path: Path) -> None:
    import transformers
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    network = transformers.WhisperForConditionalGeneration.from_pretrained(model, dtype="float32")
    processor = transformers.AutoProcessor.from_pretrained(model)
    config, (file_type, matrix_type) = network.config, _TYPES[precision]
    encoder = (config.max_source_positions, config.d_model, config.encoder_attention_heads, config.encoder_layers)
    decoder = (config.max_target_positions, config.d_model, config.decoder_attention_heads, config.decoder_layers)
    filters = processor.feature_extractor.mel_filters.T.astype("<f4")
    parts = [_integers(_MAGIC, config.vocab_size, *encoder, *decoder, config.num_mel_bins, file_type)]
    parts += [_integers(*filters.shape), filters.tobytes(), _integers(config.eos_token_id)]
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    for token in processor.tokenizer.convert_ids_to_tokens(range(config.eos_token_id)):
        parts += [_integers(len(token)), bytes(map(byte_of.__getitem__, token))]
    parts += [_tensor(name, value.detach().numpy(), matrix_type) for name, value in network.named_parameters()]
    write_atomically(path, b"".join(parts))
