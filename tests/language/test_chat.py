"""Template variables, tools, thinking, and `edgeling chat`."""

import json
import os
import signal
import subprocess
import sys

import pytest
import transformers
from cli.commands import edgeling as command
from cli.commands import refusal
from language import scripted
from language.scripted import ANSWER, thinking_model, thinking_tokenizer
from language.tiny import byte_tokenizer
from typer.testing import CliRunner

import edgeling
from edgeling import InputError
from edgeling.cli.app import app
from edgeling.format.language import compress_tokenizer

TOOLS = [{"type": "function", "function": {"name": "weather", "description": "In °C <b>"}}]
CALLS = [
    {"role": "user", "content": "Rain?"},
    {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": {"city": "Åre"}}}]},
    {"role": "tool", "content": "No."},
]


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    module = scripted.Bigram(scripted.saying(byte_tokenizer().encode("XY", add_special_tokens=False).ids))
    (path := tmp_path_factory.mktemp("endless") / "lm.pte").write_bytes(
        scripted.export(module, byte_tokenizer(), scripted.WITH_DEFAULT_SYSTEM, context=10**8)
    )
    return path


def rendered(messages, **options):
    reference = transformers.PreTrainedTokenizerFast(
        tokenizer_object=thinking_tokenizer(), chat_template=scripted.THINKING
    )
    return reference.apply_chat_template(messages, add_generation_prompt=True, return_dict=False, **options)


def piped(*arguments, given, code=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), input=given)
    assert done.exit_code == code, done.stderr
    return done


def test_variables_tools_and_their_results_reach_the_template(thinker, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS), encoding="utf-16")
    (tmp_path / "calls.json").write_text(json.dumps(CALLS), encoding="utf-8-sig")
    files = ["--tools", tmp_path / "tools.json", "--messages", tmp_path / "calls.json"]
    found = command("generate", thinker, *files, "--set", "enable_thinking=False", "--max-tokens", 0)
    assert found["prompt_tokens"] == rendered(CALLS, tools=TOOLS, enable_thinking=False) != rendered(CALLS, tools=TOOLS)


def test_what_a_template_would_not_see_is_not_passed_over(endless, caplog):
    with edgeling.language.load(endless) as model:
        model.generate("Hi", chat=True, max_tokens=0, variables={"enable_thinkng": False})
        assert "no variable 'enable_thinkng'" in caplog.text
        with pytest.raises(InputError, match="takes no tools"):
            model.generate("Hi", chat=True, tools=TOOLS)


def test_bad_chat_options_are_refused(thinker, tmp_path):
    (tmp_path / "one.json").write_text("{}")
    (tmp_path / "cut.json").write_text("[{")
    for options, message in (
        (["--set", "thinking"], "NAME=VALUE"),
        (["--set", "enable_thinking=off"], "Give true or false"),
        (["--tools", tmp_path / "one.json"], "takes a JSON list"),
        (["--messages", tmp_path / "cut.json"], "is not JSON"),
        (["--top-k", -1], "top-k is -1"),
    ):
        assert message in refusal("chat", thinker, *options)


@pytest.mark.parametrize("python_only", [False, True])
def test_an_end_inside_the_thinking_is_explained(python_only, thinker, caplog):
    changes = {"native_tokenizer": False, "tokenizer": compress_tokenizer(thinking_tokenizer().to_str())}
    with edgeling.language.load(thinking_model(**changes) if python_only else thinker) as model:
        caplog.clear()
        whole = model.generate("Hi", chat=True)
        assert (whole.text, whole.unfinished_thinking, caplog.text) == (ANSWER, False, "")
        assert not model.generate("Hi <think>", chat=True, max_tokens=0).unfinished_thinking
        for prompt, options, reason in (
            ("Hi", {"chat": True, "max_tokens": 2}, "it reached --max-tokens"),
            ("Hi", {"chat": True, "stop": "b"}, "its thoughts hold a stop text"),
            ("Hi <think>", {"stop_tokens": whole.tokens[2:3]}, "it wrote a stop token"),
            ([5] * 198, {}, "its context of 200 tokens is full"),
        ):
            assert model.generate(prompt, **options).unfinished_thinking
            assert f"still thinking, and has not answered: {reason}" in caplog.messages[-1]


def test_a_prompt_on_standard_input_is_the_one_that_was_typed(thinker):
    expected = command("generate", thinker, "--prompt", "é\nb")["prompt_tokens"]
    for given in ("é\nb", "é\nb\n", "\ufeffé\r\nb\r\n"):
        done = piped("generate", thinker, "--json", given=given.encode())
        assert json.loads(done.stdout)["prompt_tokens"] == expected
    assert "standard input is not UTF-8" in piped("generate", thinker, given="é".encode("utf-16"), code=2).stderr


def test_a_piped_chat_has_a_turn_for_each_line(thinker):
    assert piped("chat", thinker, given="One\n\nTwo").stdout == f"{ANSWER}\n{ANSWER}\n"
    found = json.loads(piped("chat", thinker, "--system", "S", "--json", given="One\r\nTwo\r\n").stdout)
    assert [message["content"] for message in found["messages"]] == ["S", "One", ANSWER, "Two", ANSWER]
    first, second = found["turns"]
    assert second["prompt_tokens"] == rendered(found["messages"][:-1])
    assert second["reused_tokens"] == len(first["prompt_tokens"])


def test_a_tools_result_is_a_line_of_the_chat(thinker, tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "w"}]')
    done = piped("chat", thinker, "--tools", tmp_path / "tools.json", "--json", given="Rain?\n/tool No.\n")
    assert json.loads(done.stdout)["messages"][2] == {"role": "tool", "content": "No."}


def test_a_long_chat_forgets_its_oldest_turns_and_says_so(thinker):
    done = piped("chat", thinker, "--system", "S", "--json", given="".join(f"Question {n}\n" for n in range(12)))
    found = json.loads(done.stdout)
    assert [turn["text"] for turn in found["turns"]] == [ANSWER] * 12
    assert [found["messages"][index]["content"] for index in (0, -2)] == ["S", "Question 11"]
    assert "The context of 200 tokens runs short" in done.stderr
    assert "but the context holds 200" in piped("chat", thinker, given="z" * 300, code=2).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal and signals")
def test_ctrl_c_on_a_terminal_stops_an_answer_and_not_the_chat(endless):
    keyboard, terminal = os.openpty()
    arguments = [sys.executable, "-m", "edgeling", "chat", endless, "--threads", "1"]
    with subprocess.Popen(arguments, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as chat:
        try:
            for _ in range(2):
                os.write(keyboard, b"Hi\n")
                assert chat.stdout.read(4) == b"XYXY"
                chat.send_signal(signal.SIGINT)
                assert chat.stdout.readline().endswith(b"\n")
            os.write(keyboard, b"\x04")
            assert chat.wait(60) == 0
            assert chat.stderr.read().count(b"Stopped. ") == 2
        finally:
            chat.kill()
            os.close(keyboard)
            os.close(terminal)


def test_run_points_to_generate(thinker):
    for arguments in ([], ["--text", "Hi"]):
        assert "Use `edgeling generate`" in refusal("run", thinker, *arguments)
