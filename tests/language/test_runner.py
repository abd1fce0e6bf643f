"""Generation by `edgeling-run`, by hand and on devices."""

import json
import subprocess
from pathlib import Path

import pytest
from devices.conftest import adb, board, daemon, device_folder, emulator, phone, runner, ssh  # noqa: F401
from language import scripted
from language.scripted import ANSWER
from language.tiny import byte_tokenizer, random_tokens

import edgeling
from edgeling.cli.streams import printable


@pytest.fixture
def run(runner, llama, tmp_path):  # noqa: F811
    def call(*arguments, code=0, file=llama.file):
        command = [runner, file, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stderr if code else done.stdout.splitlines()

    return call


def listed(tokens):
    return ",".join(map(str, tokens))


@pytest.mark.parametrize(("temperature", "top_p"), [(0, 1), (0.7, 1), (2, 0.9), (50, 0.99), (1, 1e-9)])
def test_a_seed_gives_the_tokens_that_it_gives_in_python(temperature, top_p, run, model):
    for seed in (0, 5, 2**64 - 1):
        expected = model.generate([0, 77], temperature=temperature, top_p=top_p, seed=seed)
        lines = run("--tokens", "0,77", "--temperature", temperature, "--top-p", top_p, "--seed", seed)
        assert lines[0] == listed(expected.tokens)
        assert ("stop token" in lines[1]) == (expected.stop_reason == "stop_token")


def test_a_prompt_in_a_file_fills_the_context(run, model, tmp_path):
    (tmp_path / "prompt").write_text(" ".join(map(str, random_tokens(290))) + "\r\n")
    expected = model.generate(random_tokens(290), ignore_eos=True).tokens
    lines = run("--tokens", "@prompt", "--ignore-eos", "--output", "out")
    assert lines[:2] == [listed(expected), "ended at a full context"]
    assert json.loads((tmp_path / "out" / "report.json").read_text())["tokens"] == expected
    stopped = run("--tokens", "@prompt", "--ignore-eos", "--stop-tokens", expected[4])
    assert stopped[0] == listed(expected[: expected.index(expected[4])])


def test_a_text_prompt_gives_the_text_that_it_gives_in_python(run, model, tmp_path):
    settings = {"temperature": 2, "top_k": 40, "min_p": 0.02, "repetition_penalty": 1.3, "seed": 5, "max_tokens": 60}
    expected = model.generate("The é", ignore_eos=True, **settings)
    (tmp_path / "prompt.txt").write_bytes("\ufeffThe é\r\n".encode())
    options = [word for name, number in settings.items() for word in (f"--{name.replace('_', '-')}", number)]
    for prompt in (["--prompt", "The é"], ["--prompt-file", "prompt.txt"]):
        printed = run(*prompt, *options, "--ignore-eos", "--output", "out")
        report = json.loads((tmp_path / "out" / "report.json").read_bytes())
        assert (report["prompt_tokens"], report["text"]) == (expected.prompt_tokens, expected.text)
        assert "\n".join(printed).startswith("\n".join(printable(expected.text).splitlines()))


def test_a_chat_message_goes_through_the_compiled_template(run, thinker, tmp_path):
    lines = run("--chat", "--system", "S", "--prompt", "Hi", "--thinking", "off", "--output", "out", file=thinker)
    assert lines[:2] == [ANSWER, "ended at a stop token"]
    with edgeling.language.load(thinker) as model:
        messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "Hi"}]
        expected = model.encode_chat(messages, variables={"enable_thinking": False})
    assert json.loads((tmp_path / "out" / "report.json").read_bytes())["prompt_tokens"] == expected
    assert run("--chat", "--prompt", "Hi", "--stop", "b", file=thinker)[:2] == [
        "<think>a",
        "ended at a stop text, inside the model's thinking and before its answer",
    ]


def test_the_runner_refuses(run):
    for arguments, message in (
        (["--tokens", listed([3] * 301)], "the prompt has 301 tokens, but the context holds 300"),
        (["--tokens", "1,320"], "item 2 of --tokens is not a token id. Give whole numbers from 0 to 319"),
        (["--tokens", "-1"], "item 1 of --tokens"),
        (["--tokens", ","], "empty"),
        (["--tokens", "1", "--top-p", 0], "--top-p"),
        (["--tokens", "1", "--temperature", "inf"], "--temperature"),
        (["--tokens", "1", "--runs", 3], "Choose one"),
        (["--tokens", "1", "--min-p", 2], "--min-p"),
        (["--prompt", "a", "--tokens", "1"], "in one way"),
        (["--prompt", "a", "--system", "b"], "Give --chat"),
        (["--prompt", "a", "--stop", ""], "stop text 1 is empty"),
        (["--prompt", "a", "--chat"], "chat template runs only in Python"),
        (["--prompt", "z" * 100_000], "at least"),
        (["--seed", 1], "Give the prompt too"),
    ):
        assert message in run(*arguments, code=2)


@pytest.mark.full
@pytest.mark.parametrize("name", ["emulator", "phone", "board"])
def test_a_device_gives_the_text_that_this_machine_does(name, request, llama, model):
    with edgeling.language.load(llama.file, device=request.getfixturevalue(name)) as remote:
        whole = model.generate("é" * 130, temperature=0.8, seed=3, ignore_eos=True)
        options = {"temperature": 0.8, "seed": 3, "ignore_eos": True, "stop_tokens": whole.tokens[-1:]}
        found, expected = (each.generate("é" * 130, **options) for each in (remote, model))
        stop = whole.text[5:9]
        stopped = remote.generate("é" * 130, temperature=0.8, seed=3, ignore_eos=True, stop=[stop, "\n'\"$"])
    assert (stopped.text, stopped.stop_reason) == (whole.text.partition(stop)[0], "stop_text")
    assert (found.text, found.tokens, found.stop_reason) == (expected.text, expected.tokens, "stop_token")


@pytest.mark.full
def test_a_device_runs_a_file_of_release_1_and_an_encoder_decoder(board):  # noqa: F811
    translator = scripted.export_translator(scripted.Translator(scripted.random_table()), byte_tokenizer())
    for file in (Path(__file__).with_name("golden") / "version1.pte", translator):
        with edgeling.language.load(file) as local, edgeling.language.load(file, device=board) as remote:
            stop = local.generate("The fox", ignore_eos=True).text[6:9]
            found, expected = (each.generate("The fox", ignore_eos=True, stop=stop) for each in (remote, local))
        assert (found.text, found.tokens, found.stop_reason) == (expected.text, expected.tokens, "stop_text")
