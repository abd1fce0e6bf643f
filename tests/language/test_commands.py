"""The commands, on a language model."""

import json
import os
import subprocess
import sys

import pytest
from cli.commands import edgeling, refusal, text
from language.tiny import edit_json, save_meta, save_transformers

SAMPLING = ("--temperature", 1.5, "--top-p", 0.9, "--seed", 7, "--max-tokens", 30, "--ignore-eos")


def test_export_checks_bundles_and_records(llama):
    assert llama.report["check"]["outputs"][0]["sqnr"] > 100
    assert edgeling("verify", llama.report["bundle"])["passed"]
    assert "layers.1.mlp.down_proj" in text("profile", llama.file, "--reference", f"hf:{llama.folder}")


def test_inspect_and_bench_know_a_language_model(llama, bare):
    facts = {"context": 300, "stop_tokens": [1], "tokenizer": True, "chat_template": True}
    facts |= {"native_tokenizer": True, "native_chat_template": False, "source_context": None, "takes_image": False}
    assert edgeling("inspect", llama.file)["language_model"] == facts | {"recommended_sampling": None}
    assert "a context of 48 tokens, no tokenizer" in text("inspect", bare)
    found = edgeling("bench", bare, "--runs", 2)
    assert (found["inputs"]["tokens"], found["prompt_tokens"], found["new_tokens"]) == ([1, 1], 32, 16)
    assert min(found["prefill_tokens_per_second"], found["decode_tokens_per_second"]) > 0
    assert edgeling("bench", llama.file, "--runs", 2, "--against-pytorch", f"hf:{llama.folder}")["speedup"] > 0


def test_generate_gives_what_python_does(llama, model):
    options = {"temperature": 1.5, "top_p": 0.9, "seed": 7, "max_tokens": 30, "ignore_eos": True}
    expected = model.generate([{"role": "system", "content": "S"}, {"role": "user", "content": "é"}], **options)
    found = edgeling("generate", llama.file, "--chat", "--system", "S", "--prompt", "é", *SAMPLING)
    assert (found["text"], found["tokens"], found["stop_reason"]) == (expected.text, expected.tokens, "max_tokens")
    streamed = text("generate", llama.file, "--prompt", "é", *SAMPLING)
    assert streamed == model.generate("é", **options).text.replace("\r\n", "\n") + "\n"


def test_generate_prints_ids_without_a_tokenizer(bare):
    found = edgeling("generate", bare, "--tokens", "5, 9")
    assert (found["text"], len(found["tokens"]), found["stop_reason"]) == (None, 46, "context_full")
    assert text("generate", bare, "--tokens", "5,9") == ",".join(map(str, found["tokens"])) + "\n"


def test_generate_imports_no_torch_and_streams_to_the_real_output(llama, model):
    command = [sys.executable, "-X", "importtime", "-m", "edgeling", "generate", llama.file, "--chat", "--prompt", "é"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "utf-8"}, check=True)
    assert done.stdout.decode() == model.generate("é", chat=True).text + "\n"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "jinja2" in imported
    assert not imported & {"torch", "transformers", "tokenizers"}


def test_a_reader_that_leaves_ends_it_quietly(bare):
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "edgeling", "generate", bare, "--tokens", "5"]
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--prompt TEXT, or as --tokens"),
        (["--prompt", "a", "--tokens", "1"], "in one way"),
        (["--tokens", "1,x"], "Give token ids"),
        (["--tokens", "1", "--chat"], "--chat takes text"),
        (["--prompt", "a", "--system", "b"], "Add --chat"),
        (["--prompt", "天" * 100], "the prompt has 301 tokens, but the context holds 300"),
    ],
)
def test_generate_refuses(options, message, llama):
    assert message in refusal("generate", llama.file, *options)


def test_export_refuses_and_writes_nothing(llama, tmp_path):
    files, output = save_meta(tmp_path, n_layers=3), tmp_path / "out.pte"
    named = ["--checkpoint", files["checkpoint"], "--params", files["params"]]
    save_transformers(other := tmp_path / "other")
    edit_json(other / "config.json", model_type="alpaca", architectures=["GPT2LMHeadModel"])
    for arguments, message in (
        (["llama", *named], "lacks 'layers.2.attention_norm.weight'"),
        (["llama", *named[:2]], "needs --params"),
        (["llama", *named[:3], llama.folder / "config.json"], "is a Hugging Face config"),
        ([f"hf:{llama.folder}", *named], "--checkpoint and --params do not apply"),
        ([f"hf:{llama.folder}", "--max-length", 9], "--max-length does not apply to a language model"),
        ([f"hf:{other}"], "language model whose 'model_type' is 'alpaca'"),
        (["timm:resnet18", "--max-context", 9], "--max-context does not apply"),
    ):
        assert message in refusal("export", *arguments, "-o", output)
    assert not output.exists()
    assert "would be lost" in refusal("export", "llama", *named, "-o", files["params"])
    assert json.loads(files["params"].read_text())["n_layers"] == 3
