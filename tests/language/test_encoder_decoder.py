"""The loop on a model whose prompt goes to an encoder."""

import itertools

import pytest
import torch
from language import scripted
from language.tiny import byte_tokenizer, random_tokens

import edgeling
from edgeling import InputError

Translator = scripted.Translator


@pytest.fixture(scope="module")
def translator():
    file = scripted.export_translator(Translator(scripted.random_table()), byte_tokenizer())
    with edgeling.language.load(file, threads=1) as model:
        yield model


def eager_greedy(source):
    module, text = Translator(scripted.random_table()), list(Translator.START)
    module.encode(torch.tensor([source]))
    while len(text) < Translator.CONTEXT:
        text.append(int(module.decode(torch.tensor([text]), torch.tensor([0])).argmax()))
    return text[len(Translator.START) :]


def test_each_source_has_its_own_answer(translator):
    for prompt in ("The fox", "The dog", "The dog", "The fox"):
        source = byte_tokenizer().encode(prompt).ids
        found = translator.generate(prompt, ignore_eos=True)
        assert (found.prompt_tokens, found.tokens, found.stop_reason) == (source, eager_greedy(source), "context_full")
        assert found.text == byte_tokenizer().decode(found.tokens)


def test_streams_that_take_turns_each_get_their_source_back(translator):
    sources = [[5, 6], [6, 5], random_tokens(Translator.SOURCE_CONTEXT)]
    streams = [translator.generate(source, ignore_eos=True, stream=True) for source in sources]
    list(itertools.zip_longest(*streams))
    assert [stream.tokens for stream in streams] == list(map(eager_greedy, sources))


def test_the_source_has_its_own_limit(translator):
    with pytest.raises(InputError, match="the prompt has 31 tokens, but the context holds 30"):
        translator.generate(random_tokens(31))
