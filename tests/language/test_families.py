"""Families of different kinds beside transformers. `python -m benchmarks.language_families` runs them all."""

import collections
import importlib.util

import pytest
import torch
import transformers
from cli.commands import edgeling as command
from cli.commands import refusal
from harness import Function, operators
from language.tiny import save_meta
from torch.export import Dim

import edgeling
from benchmarks.language_families import CONTEXT, FAMILIES, LEAST_SQNR, PAGE, save_tiny, sqnr_against
from edgeling import ExportError
from edgeling.format import read_program
from edgeling.models.language.families import compiling_family
from edgeling.models.language.source import load_language_model
from edgeling.quantize import GroupWise
from edgeling.targets import Apple

LLAMA = {"linear": 9, "attention": 2, "rotate_halves": 4, "gate": 2, "normalize": 5}
# For two layers: how often each fused operator runs.
FUSED = {
    "gpt2": {"linear": 9, "attention": 2, "normalize": 5, "pointwise": 1},
    "gemma2": LLAMA | {"attention": 0, "decoder_attention": 2, "normalize": 9},
    "lfm2": {"linear": 9, "attention": 1, "conv2d": 1, "rotate_halves": 2, "gate": 2, "normalize": 7},
    "mamba2": {"linear": 5, "conv2d": 2, "normalize": 5},
    "qwen3_moe": LLAMA | {"linear": 7, "expert_linear": 4, "normalize": 9},
}
FUSED_IN_FULL_RUNS = {
    "gemma3_text": LLAMA | {"normalize": 13},
    "phi3": LLAMA,
    "mistral": LLAMA,
    "cohere": LLAMA | {"rotate_halves": 0, "rotate_pairs": 4, "normalize": 3},
    "mixtral": LLAMA | {"linear": 7, "expert_linear": 4},
}


def export(folder, **options):
    return edgeling.language.export(f"hf:{folder}", max_context=CONTEXT, **options)


def counted(program):
    return collections.Counter(name.partition("::")[2].partition(".")[0] for name in operators(program))


@pytest.mark.parametrize("family", [*FUSED, *(pytest.param(f, marks=pytest.mark.full) for f in FUSED_IN_FULL_RUNS)])
def test_a_family_matches_transformers_on_the_fused_operators(family, tmp_path):
    reference = save_tiny(family, tmp_path)
    program = export(tmp_path)
    assert sqnr_against(reference, program) > LEAST_SQNR
    found, wanted = counted(program), (FUSED | FUSED_IN_FULL_RUNS)[family]
    assert {name: found[name] for name in wanted} == wanted


def test_llama_has_the_layers_of_our_own_decoder(tmp_path):
    save_tiny("llama", tmp_path)
    params = save_meta(tmp_path, vocab_size=320, dim=64)["params"]
    source = load_language_model("llama", CONTEXT, params=params, pretrained=False)
    ours = counted(edgeling.export(source.model, source.example_inputs(), quantize="int8-grouped"))
    theirs = counted(export(tmp_path, quantize="int8"))
    layers = ("grouped_linear", "attention", "rotate_halves", "gate", "normalize", "permute_copy", "index_put")
    assert [theirs[name] for name in layers] == [ours[name] for name in layers] == [9, 2, 4, 2, 5, 4, 4]
    assert theirs.total() <= ours.total() + 1  # Once in a call, transformers doubles the angles with a `cat`.


@pytest.mark.parametrize(
    ("family", "chunk", "appends_only"), [("gpt2", 48, False), ("lfm2", 48, True), ("mamba", 1, True)]
)
def test_a_model_with_state_only_appends(family, chunk, appends_only, tmp_path):
    save_tiny(family, tmp_path)
    model = load_language_model(f"hf:{tmp_path}", CONTEXT).model
    assert (model.chunk, model.appends_only) == (chunk, appends_only)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("qwen2_moe", ["--quantize", "int8", "--cache", "float16"]),
        pytest.param("jamba", [], marks=pytest.mark.full),
        pytest.param("gpt2", ["--quantize", "int8"], marks=pytest.mark.full),
        pytest.param("lfm2", ["--quantize", "fp16"], marks=pytest.mark.full),
        pytest.param("gemma2", ["--cache", "int8"], marks=pytest.mark.full),
        pytest.param("llama", ["--cache", "float16"], marks=pytest.mark.full),
        pytest.param("lfm2_moe", ["--target", "portable"], marks=pytest.mark.full),
    ],
)
def test_the_command_checks_bundles_and_generates(family, options, tmp_path):
    save_tiny(family, tmp_path)
    report = command("export", f"hf:{tmp_path}", *options, "--check", "--bundle", "-o", tmp_path / "lm.pte")
    assert command("verify", report["bundle"])["passed"]
    found = command("generate", report["file"], "--tokens", "5,6,7", "--max-tokens", 4, "--ignore-eos")
    assert len(found["tokens"]) == 4


@pytest.mark.full
@pytest.mark.parametrize("family", ["lfm2", "mamba"])
def test_each_generation_starts_from_no_state(family, tmp_path):
    reference = save_tiny(family, tmp_path, tie_word_embeddings=False)
    reference.generation_config = transformers.GenerationConfig()
    with edgeling.language.load(export(tmp_path).buffer) as model:
        for prompt in ([5, 6, 7, 8], [5, 6, 9], [5, 6, 9]):
            expected = reference.generate(torch.tensor([prompt]), max_new_tokens=8)[0, len(prompt) :]
            assert model.generate(prompt, max_tokens=8, ignore_eos=True).tokens == expected.tolist()


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "regions"), [("llama", 1), ("gemma2", 1), ("lfm2", 1), ("mamba2", 1), ("qwen3_moe", 3)]
)
def test_target_apple_takes_all_but_the_choice_of_experts(family, regions, tmp_path):
    if not importlib.util.find_spec("mlx"):
        pytest.skip('needs MLX: pip install ".[apple]"')
    reference = save_tiny(family, tmp_path)
    program = export(tmp_path, target=Apple(fp16=False))
    assert sqnr_against(reference, program) > LEAST_SQNR
    assert len(read_program(program.buffer).program.plans[0].delegates) == regions


@pytest.mark.parametrize(("cache", "least_sqnr"), [("float16", 55), pytest.param("int8", 33, marks=pytest.mark.full)])
def test_a_narrow_cache_is_read_in_place(cache, least_sqnr, tmp_path):
    reference = save_tiny("mistral", tmp_path)
    program = export(tmp_path, cache=cache)
    assert least_sqnr < sqnr_against(reference, program) < LEAST_SQNR
    assert counted(program)["decoder_attention"] == 2


def test_an_unknown_cache_is_refused(tmp_path):
    save_tiny("gpt2", tmp_path)
    output = ["-o", tmp_path / "lm.pte"]
    assert "float32, float16, int8" in refusal("export", f"hf:{tmp_path}", "--cache", "int4", *output)
    assert "--cache does not apply" in refusal("export", "timm:resnet18", "--cache", "int8", *output)


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        ("gpt_neo", "its logits after 5 tokens differ"),
        ("rwkv", "takes no cache"),
        pytest.param("mpt", "torch.export cannot capture", marks=pytest.mark.full),
    ],
)
def test_a_family_that_fails_is_refused_by_name(family, cause, tmp_path):
    # GPT-Neo's window counts from the cache's end, so it goes wrong only where the cache is longer than the window.
    save_tiny(family, tmp_path, **({"window_size": 40} if family == "gpt_neo" else {}))
    with pytest.raises(ExportError, match=f"family '{family}' cannot be exported: .*{cause}"):
        export(tmp_path)


def test_a_graph_that_would_refuse_some_lengths_is_refused():
    def branching(tokens):
        return tokens * 2 if tokens.shape[1] > 5 else tokens

    shapes = (({1: Dim.DYNAMIC(min=1, max=8)},),)
    with (
        pytest.raises(ExportError, match=r"(?s)family 'odd' .* only for some lengths:\n.*5"),
        compiling_family("odd"),
    ):
        edgeling.export(Function(branching), (torch.ones(1, 3),), dynamic_shapes=shapes)


@pytest.mark.full
def test_a_recipe_may_name_modules_as_our_decoder_does(tmp_path):
    save_tiny("llama", tmp_path)
    kept = ["head", "layers.0.attention.qkv", "layers.*.feed_forward.gate_up", "model.model.layers.1.mlp.down_proj"]
    found = counted(export(tmp_path, quantize=GroupWise(bits=8, float_modules=kept)))
    assert (found["linear"], found["grouped_linear"]) == (5, 4)


def test_the_page_lists_each_family_of_the_sweep():
    page = PAGE.read_text()
    assert not [family for family in FAMILIES if f"| `{family}` " not in page]
