"""The text of tokens that come one by one, from the native loop and for a tokenizer that runs only in Python."""

import random
from unittest import mock

import pytest
import sentencepiece
import torch
from language import scripted
from language.tiny import CORPUS, VOCABULARY, byte_tokenizer

import edgeling
from edgeling import ExportError
from edgeling.format.language import read_language
from edgeling.models.language.tokenizer_files import read_tokenizer


@pytest.fixture(scope="module", params=["bytes", "sentencepiece"])
def tokenizer(request, tmp_path_factory):
    if request.param == "bytes":
        return byte_tokenizer()
    prefix = tmp_path_factory.mktemp("pieces") / "tokenizer"
    settings = {"model_type": "bpe", "vocab_size": VOCABULARY, "byte_fallback": True, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_prefix=prefix, **settings)
    return read_tokenizer(f"{prefix}.model").tokenizer


def python_only(*arguments):
    refusal = ExportError("a part of it is written in Python")
    with mock.patch("edgeling.models.language.carried.compile_tokenizer", side_effect=refusal):
        return scripted.export(*arguments)


def test_pieces_are_whole_characters_and_continue_the_prompt(tokenizer):
    prompt, rest = "The", " j天🙂üQz"
    first, whole = tokenizer.encode(prompt).ids, tokenizer.encode(prompt + rest).ids
    file = scripted.export(scripted.Bigram(scripted.saying(whole[len(first) :])), tokenizer)
    with edgeling.language.load(file) as model:
        pieces = list(model.generate(prompt, max_tokens=len(whole) - len(first), stream=True))
        assert "".join(pieces) == rest and {"天", "🙂", "ü"} < set(pieces)
        assert model.generate(prompt, stop=["üx", "🙂ü", "Q"]).text == " j天"
        assert model.generate(prompt, max_tokens=3, stop="j!").text.startswith(" j\N{REPLACEMENT CHARACTER}")


def test_a_tokenizer_that_stays_in_python_gives_the_same_pieces(tokenizer, caplog):
    module, draw = scripted.Bigram(torch.zeros(VOCABULARY, VOCABULARY)), random.Random(0)
    files = scripted.export(module, tokenizer), python_only(module, tokenizer)
    assert "The tokenizer runs only in Python, so C and the runner take token ids: a part" in caplog.text
    assert [bool(read_language(file).tokenizer) for file in files] == [False, True]
    reasons = set()
    with edgeling.language.load(files[0]) as native, edgeling.language.load(files[1]) as in_python:
        for seed in range(200):
            prompt = draw.choices(range(VOCABULARY), k=draw.randint(1, 5))
            stops = draw.sample(["e", "o", "\N{REPLACEMENT CHARACTER}a", "the dog", " f"], draw.randint(0, 2))
            options = {"temperature": 1, "seed": seed, "max_tokens": 40, "stop": stops, "stream": True}
            found, expected = (model.generate(prompt, **options) for model in (native, in_python))
            assert list(found) == list(expected)
            assert (found.tokens, found.stop_reason) == (expected.tokens, expected.stop_reason)
            reasons.add(found.stop_reason)
    assert reasons == {"stop_token", "stop_text", "max_tokens"}
