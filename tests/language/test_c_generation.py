"""Generating through edgeling_tasks.h."""

import subprocess
from pathlib import Path

import pytest
from compiling import ROOT, compile_c
from language.scripted import ANSWER

import edgeling

HERE = Path(__file__).parent


def build(source, folder):
    library = Path(edgeling.__file__).parent / "runtime"
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-ledgeling"]
    return compile_c(source, folder / "program", "-std=c11", "-Wpedantic", *link)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    program = build(HERE / "generation_calls.c", tmp_path_factory.mktemp("calls"))

    def of(file):
        lines = subprocess.check_output([program, file]).decode().split("\n")[:-1]
        return dict(line.split(": ", 1) for line in lines)

    return of


def test_the_example_streams_an_answer(thinker, llama, tmp_path):
    program = build(ROOT / "examples/c/chat.c", tmp_path)
    assert subprocess.check_output([program, thinker, "Hi"], text=True) == ANSWER + "\n"
    refused = subprocess.run([program, llama.file, "Hi"], capture_output=True, text=True)
    assert refused.returncode == 1 and "chat template runs only in Python" in refused.stderr


def test_each_kind_of_prompt_has_the_tokens_that_it_has_in_python(outcomes, thinker):
    roles = ("system", "user", "assistant", "user")
    messages = [{"role": r, "content": c} for r, c in zip(roles, ("S", "Q", "<think>t</think>\nA", "R"), strict=True)]
    with edgeling.language.load(thinker) as model:
        text, chat = model.encode("Hi"), model.encode_chat(messages, variables={"enable_thinking": False})
    found = outcomes(thinker)
    assert found["takes"] == "1 1 1"
    assert found["ids"] == "3 [<think>a] of 5 6"
    assert found["text"] == f"2 [<think>ab</think>] of {' '.join(map(str, text))}"
    assert found["chat"] == f"1 [{ANSWER}] of {' '.join(map(str, chat))}"
    assert (found["cancel"], found["growth"], found["left"]) == ("0 1 1", "0", "0")


def test_a_bad_request_is_refused_with_its_cause(outcomes, thinker):
    found = outcomes(thinker)
    for name, cause in {
        "no prompt": "give the prompt in one way",
        "small": "struct_size is 8",
        "bad id": "the prompt holds -1",
        "unsized": "the sampling's struct_size",
        "negative": "the sampling's temperature",
        "last role": "the last message must be the user's",
        "first role": "the role of message 1 must be 'user'",
        "reserved": "message 1 holds '<result>'",
        "broken": "message 1 is not valid UTF-8",
        "embed": "the file generates text, but this function embeds a text",
    }.items():
        assert cause in found[name]


def test_a_file_of_release_1_takes_and_gives_ids(outcomes):
    found = outcomes(HERE / "golden/version1.pte")
    assert (found["takes"], found["ids"], found["left"]) == ("1 0 0", "3 [] of 5 6", "0")
    assert "tokenizer runs only in Python" in found["text"]
