"""Export a tiny random model of each family of language models, and compare its logits with transformers'.

    python -m benchmarks.language_families [FAMILY ...] [--write]

The text is five times as long as the sliding windows. `--write` puts the table into docs/language-families.md.
"""

import argparse
import itertools
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

import edgeling
from benchmarks.method import table
from edgeling.format import read_program
from edgeling.models.language.pretrained import randomize_weights

CONTEXT, WINDOW, VOCABULARY = 48, 8, 320
RUN_ENDS = (7, 8, 9, 30, 31, 32, 39, 40)
LEAST_SQNR = 80.0
PAGE = Path(__file__).parents[1] / "docs" / "language-families.md"

# A config takes those of these that it knows.
_SIZES = {
    **{"vocab_size": VOCABULARY, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 64},
    **{"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2},
    **{"num_experts": 4, "num_local_experts": 4, "n_routed_experts": 4, "num_experts_per_tok": 2},
    **{"moe_intermediate_size": 32, "shared_expert_intermediate_size": 32, "ffn_dim": 96},
}
_SLIDING = {"sliding_window": WINDOW}
_ALTERNATING = _SLIDING | {"layer_types": ["sliding_attention", "full_attention"]}
_LATENT = {"kv_lora_rank": 32, "q_lora_rank": 32, "qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 16}
_LATENT |= {"num_key_value_heads": 4, "head_dim": 8, "first_k_dense_replace": 1, "n_group": 1, "topk_group": 1}
_MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
_DELTA = {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2}
_DELTA |= {"linear_num_value_heads": 4, "layer_types": ["linear_attention", "full_attention"]}
_NEMOTRON_H = {"layers_block_type": ["mamba", "attention", "moe"], "mamba_num_heads": 8, "mamba_head_dim": 16}
_NEMOTRON_H |= {"n_groups": 1, "ssm_state_size": 8, "moe_shared_expert_intermediate_size": 32}
_PER_LAYER = {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 16}

FAMILIES: dict[str, dict[str, Any]] = {
    "apertus": {},
    "arcee": {},
    "bamba": _MAMBA | {"attn_layer_indices": [1]},
    "biogpt": {},
    "bloom": {},
    "codegen": {"rotary_dim": 8},
    "cohere": {},
    "cohere2": _ALTERNATING,
    "deepseek_v2": _LATENT,
    "deepseek_v3": _LATENT,
    "ernie4_5": {},
    "exaone4": _ALTERNATING,
    "falcon": {},
    "falcon_h1": _MAMBA | {"mamba_d_ssm": 128},
    "falcon_mamba": {},
    "gemma": {},
    "gemma2": _ALTERNATING | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 16},
    "gemma3_text": _ALTERNATING,
    "gemma4_text": _ALTERNATING | _PER_LAYER,
    "glm4": {},
    "glm4_moe": {"first_k_dense_replace": 1},
    "gpt2": {},
    "gpt_bigcode": {},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": WINDOW},
    "gpt_neox": {},
    "gpt_oss": _ALTERNATING,
    "gptj": {"rotary_dim": 8},
    "granite": {"residual_multiplier": 0.5, "embedding_multiplier": 4.0, "logits_scaling": 2.0},
    "granitemoe": {},
    "granitemoehybrid": _MAMBA | {"layer_types": ["mamba", "attention"], "shared_intermediate_size": 32},
    "helium": {},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "llama": {},
    "llama4_text": {"attention_chunk_size": WINDOW, "intermediate_size_mlp": 96, "no_rope_layers": [1, 0]},
    "mamba": {},
    "mamba2": {"num_heads": 8, "n_groups": 1, "state_size": 8, "chunk_size": 16},
    "ministral": _ALTERNATING,
    "mistral": _SLIDING,
    "mixtral": _SLIDING,
    "mpt": {},
    "nemotron": {},
    "nemotron_h": _NEMOTRON_H,
    "olmo": {},
    "olmo2": {},
    "olmo3": _ALTERNATING,
    "olmoe": {},
    "opt": {"word_embed_proj_dim": 64},
    "phi": {},
    "phi3": _SLIDING,
    "phimoe": {},
    "qwen2": _ALTERNATING | {"use_sliding_window": True},
    "qwen2_moe": {},
    "qwen3": {},
    "qwen3_5_text": _DELTA,
    "qwen3_moe": {},
    "qwen3_next": _DELTA,
    "recurrent_gemma": {"block_types": ["recurrent", "attention"], "lru_width": 64, "attention_window_size": WINDOW},
    "rwkv": {"attention_hidden_size": 64},
    "smollm3": {"no_rope_layers": [1, 0]},
    "stablelm": {},
    "starcoder2": _SLIDING,
    "xglm": {},
}


def save_tiny(family: str, folder: Path, **changes: Any) -> Any:
    """Saves a random model of the family, and returns it."""
    usual = transformers.AutoConfig.for_model(family)
    known = usual.to_dict().keys() | usual.attribute_map.keys()
    sizes = {key: size for key, size in _SIZES.items() if key in known}
    config = transformers.AutoConfig.for_model(family, **sizes | FAMILIES[family] | changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager", experts_implementation="eager"
    )
    randomize_weights(model)
    model.save_pretrained(folder)
    return model.eval()


def sqnr_against(reference: Any, program: edgeling.Program) -> float:
    """Of the worst call, in decibels. The text follows another, and goes in runs and single tokens."""
    other, text = torch.randint(3, VOCABULARY, (2, 1, RUN_ENDS[-1]), generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        expected = reference(text, use_cache=False).logits[0]
    model = edgeling.load(program.buffer, threads=1)
    chunk = model.method("forward").inputs[0].shape[1]
    model(other[:, :chunk], torch.tensor([0]))
    figures = []
    for first, last in itertools.pairwise((0, *RUN_ENDS)):
        for start in range(first, last, chunk):
            end = min(start + chunk, last)
            error = model(text[:, start:end], torch.tensor([start]))[0] - expected[end - 1]
            figures.append(20 * torch.log10(expected[end - 1].norm() / error.norm()))
    return float(torch.stack(figures).min())


def _result(family: str, folder: Path) -> list[str]:
    """The cells of its row. A family that exports and gives other logits is WRONG, which is a fault of ours."""
    reference = save_tiny(family, folder)
    try:
        program = edgeling.language.export(f"hf:{folder}", max_context=CONTEXT)
    except edgeling.ExportError as error:
        print(error, file=sys.stderr)
        return ["Refused", "", "", ""]
    sqnr = sqnr_against(reference, program)
    plan = read_program(program.buffer).program.plans[0]
    used = {operator.name.partition("::")[2] for operator in plan.operators}
    attention = "Fused" if used & {"attention", "decoder_attention"} else "In steps" if "index_put" in used else ""
    experts = "Chosen ones" if "expert_linear" in used else "All" if "topk" in used else ""
    is_stepwise = edgeling.load(program.buffer).method("forward").inputs[0].shape[1] == 1
    verdict = f"{sqnr:.0f} dB" if sqnr > LEAST_SQNR else f"WRONG: {sqnr:.0f} dB"
    return [verdict, attention, experts, "Token by token" if is_stepwise else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="a model_type; all by default")
    parser.add_argument("--write", action="store_true", help="replace the table in the docs")
    options = parser.parse_args()
    if unknown := set(options.families) - FAMILIES.keys():
        parser.error(f"there are no sizes for '{min(unknown)}'. Add them to FAMILIES.")
    if options.write and options.families:
        parser.error("--write needs all of the families. Name none.")
    transformers.logging.disable_progress_bar()
    rows = []
    for family in options.families or FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append([f"`{family}`", *_result(family, Path(folder))])
        print(*rows[-1], file=sys.stderr)
    matching = sum(row[1][0].isdigit() for row in rows)
    text = f"With transformers {transformers.__version__}, {matching} of {len(rows)} families match.\n\n"
    text += table(["`model_type`", "Logits", "Attention", "Experts", "Prompt"], rows)
    print(text)
    if options.write:
        PAGE.write_text(re.sub(r"(?s)(?<=<!-- families -->\n).*(?=<!-- end -->)", text, PAGE.read_text()))
    sys.exit(any(row[1].startswith("WRONG") for row in rows))


if __name__ == "__main__":
    main()
