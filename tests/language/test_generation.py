"""`edgeling.language.load(...).generate`"""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import Function
from language.tiny import meta_logits, random_tokens

import edgeling
from edgeling import InputError, ProgramError
from edgeling.format.language import read_language

MESSAGES = [
    {"role": "system", "content": "Be <brief>."},
    {"role": "user", "content": "Où? {{ 7 * 7 }}"},
    {"role": "assistant", "content": ""},
]


def greedy(llama, prompt, count):
    tokens = torch.tensor([prompt])
    new = llama.reference.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, do_sample=False
    )
    return [token for token in new[0, len(prompt) :].tolist() if token != 1]


@pytest.mark.parametrize(
    "prompt", ["The quick fox", "", "天空为什么是蓝色的 🙂", " two\n\n  lines ", "the dog 0 " * 33]
)
def test_greedy_text_is_that_of_transformers(prompt, llama, model):
    tokens = llama.tokenizer(prompt).input_ids
    expected, found = greedy(llama, tokens, 64), model.generate(prompt, max_tokens=64)
    assert (found.prompt_tokens, found.tokens) == (tokens, expected)
    assert found.text == llama.tokenizer.decode(expected, skip_special_tokens=True)


@pytest.mark.parametrize("length", [255, 256, 257, 290])
def test_a_long_prompt_is_fed_in_chunks(length, llama, model):
    assert model.generate(random_tokens(length), max_tokens=8).tokens == greedy(llama, random_tokens(length), 8)


def test_chat_is_rendered_as_by_transformers(llama, model):
    def rendered(messages):
        return llama.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)

    assert model.generate(MESSAGES, max_tokens=0).prompt_tokens == rendered(MESSAGES)
    assert model.generate("Hi", chat=True, max_tokens=0).prompt_tokens == rendered([{"role": "user", "content": "Hi"}])
    with pytest.raises(InputError, match="refuses these messages: Unknown role"):
        model.generate([{"role": "judge", "content": "Hi"}])


def test_the_context_ends_cleanly_and_a_longer_prompt_is_refused(model):
    for length in (290, 299, 300):
        found = model.generate(random_tokens(length), max_tokens=None, ignore_eos=True)
        assert (len(found.tokens), found.stop_reason) == (300 - length, "context_full")
    with pytest.raises(InputError, match="the prompt has 301 tokens, but the context holds 300"):
        model.generate(random_tokens(301))


def test_stop_tokens_and_stop_texts_end_it(model):
    whole = model.generate("The fox", max_tokens=40, ignore_eos=True)
    assert whole.stop_reason == "max_tokens"
    stopped = model.generate("The fox", stop_tokens=[whole.tokens[9]], ignore_eos=True)
    assert (stopped.tokens, stopped.stop_reason) == (whole.tokens[: whole.tokens.index(whole.tokens[9])], "stop_token")
    stop = whole.text[12:18]
    stopped = model.generate("The fox", stop=stop, ignore_eos=True, stream=True)
    assert ("".join(stopped), stopped.stop_reason) == (whole.text.partition(stop)[0], "stop_text")


def test_the_models_own_stop_token_ends_it_unless_it_is_ignored(model):
    def sample(seed, **options):
        return model.generate("The", temperature=50, seed=seed, **options)

    whole = next(each for each in (sample(seed, ignore_eos=True) for seed in range(50)) if 1 in each.tokens)
    stopped = sample(whole.seed)
    assert (stopped.tokens, stopped.stop_reason) == (whole.tokens[: whole.tokens.index(1)], "stop_token")


def test_a_seed_repeats_and_is_reported(model):
    def sample(seed):
        return model.generate("The", temperature=1.5, top_p=0.9, seed=seed, max_tokens=30, ignore_eos=True)

    unseeded = sample(None)
    assert sample(unseeded.seed).tokens == unseeded.tokens
    assert sample(0).tokens == sample(0).tokens != sample(1).tokens


def test_streams_and_threads_do_not_disturb_each_other(model):
    def start(prompt, **options):
        return model.generate(prompt, max_tokens=12, ignore_eos=True, **options)

    prompts = ["The fox", "A dog follows", "x"]
    alone, streams = [start(prompt).text for prompt in prompts], [start(prompt, stream=True) for prompt in prompts]
    assert not streams[0].tokens
    assert ["".join(pieces) for pieces in zip(*itertools.zip_longest(*streams, fillvalue=""), strict=True)] == alone
    with ThreadPoolExecutor(3) as pool:
        assert [each.text for each in pool.map(start, prompts * 3)] == alone * 3


def test_a_file_without_a_tokenizer_takes_and_gives_ids(bare):
    with edgeling.language.load(bare.read_bytes()) as model:
        found = model.generate(np.array([5, 9]), max_tokens=20)
        assert found.text is None
        assert found.tokens == meta_logits([5, 9, *found.tokens])[1:-1].argmax(1).tolist()
        with pytest.raises(InputError, match="no tokenizer"):
            model.generate("Hello")
    with pytest.raises(ProgramError, match="closed"):
        model.generate([5])


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "empty"),
        ([3, 320], {}, "holds 320, .* from 0 to 319"),
        ([-1], {}, "holds -1"),
        ([1.5], {}, "holds 1.5"),
        (b"bytes", {}, "is a bytes"),
        ("a\udcff", {}, "not valid Unicode at character 1"),
        ([{"content": "Hi"}], {}, "a message is"),
        ("a", {"temperature": -1}, "temperature"),
        ("a", {"temperature": float("nan")}, "temperature"),
        ("a", {"top_p": 0}, "top-p"),
        ("a", {"top_k": -1}, "top-k"),
        ("a", {"min_p": 2}, "min-p"),
        ("a", {"repetition_penalty": 0}, "repetition penalty"),
        ("a", {"reuse": "all"}, "reuse is 'all'"),
        ("a", {"variables": {"a": 1}}, "Add --chat"),
        ("a", {"chat": True, "variables": {"messages": []}}, "template variables are"),
        ("a", {"chat": True, "tools": ["search"]}, "the tools are"),
        ("a", {"seed": -1}, "seed"),
        ("a", {"max_tokens": -1}, "most tokens"),
        ("a", {"stop": ""}, "stop text is empty"),
        ("a", {"stop_tokens": [999]}, "stop tokens holds 999"),
    ],
)
def test_a_bad_request_is_refused_at_once(prompt, options, message, model):
    with pytest.raises(InputError, match=message):
        model.generate(prompt, stream=True, **options)


def test_other_files_are_refused(llama, tmp_path):
    def program(**changes):
        named_data = dataclasses.replace(read_language(llama.file), **changes).named_data() if changes else None
        return edgeling.export(Function(torch.relu), (torch.ones(2),), named_data=named_data).buffer

    (tmp_path / "model.gguf").write_bytes(b"GGUF" + bytes(60))
    for source, message in (
        (tmp_path / "model.gguf", "a GGUF model"),
        (llama.file.read_bytes()[:-5000], "truncated"),
        (program(), "not a language model"),
        (program(version=3), "version 3"),
        (program(context=9), "its tokenizer cannot be read"),
        (program(native_tokenizer=False, tokenizer=b"noise"), "its tokenizer cannot be read"),
        (program(native_tokenizer=False, context=0), "settings cannot be read"),
        (program(native_tokenizer=False), "its method is not a language model's"),
    ):
        with pytest.raises(ProgramError, match=message):
            edgeling.language.load(source)
