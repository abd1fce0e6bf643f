"""How a language model's weights are stored."""

import dataclasses

import pytest
from cli.commands import edgeling as command
from language.tiny import save_meta, save_transformers

import edgeling
from edgeling.devtools import check
from edgeling.exporting import Job, run_job
from edgeling.models.language.source import load_language_model
from edgeling.models.language.weights import require_memory
from edgeling.targets import Cpu


def test_the_file_holds_the_weights_once_and_no_cache(tmp_path):
    reference = save_transformers(tmp_path, tie_word_embeddings=True, vocab_size=8192, max_position_embeddings=4096)
    program = edgeling.language.export(f"hf:{tmp_path}")
    assert edgeling.language.load(program.buffer).context == 2048
    # The embeddings have 1,048,576 bytes, and the cache has half as many.
    assert len(program.buffer) - 4 * reference.num_parameters() < 524_288


@pytest.mark.parametrize("recipe", ["int8", "int4"])
def test_a_quantized_model_checks_verifies_and_generates(recipe, llama, tmp_path):
    params = save_meta(tmp_path, vocab_size=320, dim=64, n_layers=1)["params"]
    source = ["llama", "--params", params, "--no-pretrained", "--tokenizer", llama.folder]
    report = command("export", *source, "--quantize", recipe, "--check", "--bundle", "-o", tmp_path / "q.pte")
    assert command("verify", report["bundle"])["passed"]
    found = command("generate", report["file"], "--chat", "--prompt", "Hi", "--max-tokens", 5, "--ignore-eos")
    assert len(found["tokens"]) == 5


def test_the_check_finds_a_program_that_is_not_the_quantized_model(tmp_path):
    def source(**changes):
        params = save_meta(tmp_path, vocab_size=320, dim=64, n_layers=1, **changes)["params"]
        return load_language_model("llama", 32, params=params, pretrained=False)

    def compiled(model):
        return run_job(Job(load=lambda: model, target=Cpu(), quantize="int8-grouped")).program

    right, wrong = source(), source(rope_theta=2)
    program = compiled(right)
    swapped = dataclasses.replace(program, buffer=compiled(wrong).buffer)
    cases = list(map(tuple, right.samples))
    found = check(program, right.model, cases)
    assert found.passed and found.outputs[0].agreement["moved_probability"] < 0.02 and "next token" in str(found)
    assert found.outputs[0].sqnr > found.outputs[0].required_sqnr == 15
    assert not check(swapped, right.model, cases).outputs[0].computes_graph
    right.model.norm.weight.data = right.model.norm.weight * -3
    (logits,) = check(program, right.model, cases).outputs
    assert logits.computes_graph and not logits.passed and logits.agreement["same_next_token"] == 0


@pytest.mark.parametrize("layout", ["meta", "llama", "mixtral"])
def test_a_model_that_is_streamed_gives_the_same_file(layout, tmp_path, monkeypatch):
    """With the limits lowered, its checkpoint is read piece by piece, and all joining and packing is deferred."""
    if layout == "meta":
        options = {"model": "llama", **save_meta(tmp_path)}
    else:
        save_transformers(tmp_path, layout, tie_word_embeddings=True, num_hidden_layers=1)
        options = {"model": f"hf:{tmp_path}"}
    expected = edgeling.language.export(**options, max_context=16).buffer
    monkeypatch.setattr("edgeling.models.language.checkpoint._MOST_MAPPED_BYTES", 5000)
    monkeypatch.setattr("edgeling.ir.deferred._LEAST_BYTES", 0)
    monkeypatch.setattr("edgeling.format.spool._MOST_BYTES_IN_MEMORY", 0)
    assert edgeling.language.export(**options, max_context=16).buffer == expected


def test_a_model_is_refused_if_it_cannot_fit_and_warned_of_if_it_may_not(monkeypatch, caplog):
    monkeypatch.setattr("edgeling.models.language.weights.installed_memory_bytes", lambda: 16 * 10**9)
    require_memory(9 * 10**9, 10**8, 2048)
    assert not caplog.text
    require_memory(12 * 10**9, 10**8, 2048)
    assert "up to 19,200,000,000 bytes if it quantizes" in caplog.text
    with pytest.raises(edgeling.ExportError, match="needs at least 16,200,000,000 bytes"):
        require_memory(15_500_000_000, 10**8, 2048)
