"""llama.cpp, through llama-cpp-python, on a Hugging Face model of the Llama architecture."""

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

_FORMATS = {"Q8_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "Q4_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}


def _write_float(model: Any, tokenizer: Any, path: Path) -> None:
    config = model.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise SystemExit("this benchmark converts only the Llama architecture, with plain RoPE")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    writer.add_token_merges(list(map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.detach().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(model: Any, tokenizer: Any, folder: Path) -> dict[str, Path]:
    """A file for each format, from llama.cpp's own quantizer with its default settings."""
    source, paths = folder / "F32.gguf", {name: folder / f"{name}.gguf" for name in _FORMATS}
    if not all(path.exists() for path in paths.values()):
        _write_float(model, tokenizer, source)
        for name, path in paths.items():
            settings = llama_cpp.llama_model_quantize_default_params()
            settings.ftype = _FORMATS[name]
            if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)):
                raise SystemExit(f"llama.cpp could not write {path}")
        source.unlink()
    return paths


class Engine:
    """Calls llama.cpp's C interface, so that the binding's own bookkeeping is not timed."""

    def __init__(self, path: Path, threads: int, context: int, flash_attention: bool) -> None:
        settings = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": flash_attention}
        self._model = llama_cpp.Llama(str(path), n_ctx=context, verbose=False, **settings)

    def __call__(self, tokens: Sequence[int], start: int) -> np.ndarray:
        context = self._model.ctx
        if start == 0:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        ids = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens))):
            raise SystemExit("llama.cpp failed to decode")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (self._model.n_vocab(),))
