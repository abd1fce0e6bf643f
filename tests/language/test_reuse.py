"""What a generation keeps of the one before, and cancelling."""

import signal
import threading

import pytest
import torch
from language import scripted
from language.tiny import VOCABULARY, byte_tokenizer, random_tokens

import edgeling
from edgeling import ProgramError

SAMPLED = {"temperature": 1.0, "seed": 3, "max_tokens": 12, "ignore_eos": True}


@pytest.fixture(scope="module")
def recurrent():
    file = scripted.export(scripted.Recurrent(), byte_tokenizer(), scripted.WITH_DEFAULT_SYSTEM, context=10**6)
    with edgeling.language.load(file, threads=1) as model:
        yield model


def eager_greedy(prompt, count):
    module, text = scripted.Recurrent(), list(prompt)
    for _ in range(count):
        text.append(int(module(torch.tensor([text]), torch.tensor([0])).argmax()))
    return text[len(prompt) :]


def test_a_continuation_is_read_from_where_it_differs(model):
    first = model.generate(random_tokens(40), max_tokens=10, ignore_eos=True)
    for prompt, reuse, reused in (
        ([*first.prompt_tokens, *first.tokens, 5, 6], None, 49),
        ([*first.prompt_tokens, *first.tokens[:4], 5, 6], None, 44),
        ([*first.prompt_tokens[:30], 5], "tokens", 30),
        (first.prompt_tokens, "tokens", 39),
        ([*first.prompt_tokens, 5], "nothing", 0),
    ):
        model.generate(first.prompt_tokens, max_tokens=10, ignore_eos=True, reuse="nothing")
        found = model.generate(prompt, max_tokens=10, ignore_eos=True, reuse=reuse)
        assert found.reused_tokens == reused
        assert found.tokens == model.generate(prompt, max_tokens=10, ignore_eos=True, reuse="nothing").tokens


def test_an_unrelated_or_repeated_prompt_is_fed_in_the_calls_of_a_fresh_model(model):
    model.generate(random_tokens(290), max_tokens=2, reuse="nothing")
    assert model.generate(random_tokens(290), max_tokens=2).reused_tokens == 256
    assert model.generate([*random_tokens(100), 5], max_tokens=2).reused_tokens == 0


def test_recurrent_state_is_only_ever_continued(recurrent):
    first = recurrent.generate(random_tokens(40), max_tokens=6, ignore_eos=True)
    longer = [*first.prompt_tokens, *first.tokens, 5, 6]
    for prompt, reused in ((longer, 45), (longer, 0), (longer[:-3], 0), ([*longer[:20], *longer], 0)):
        found = recurrent.generate(prompt, max_tokens=6, ignore_eos=True, reuse="tokens")
        assert (found.reused_tokens, found.tokens) == (reused, eager_greedy(prompt, 6))


def test_a_chat_keeps_answers_that_the_tokenizer_would_split_otherwise(recurrent):
    """A random model writes broken characters and tokens that have no text. Its special tokens are not shown."""
    tokenizer, messages, respelled, last = byte_tokenizer(), [], 0, None
    for turn in range(10):
        messages.append({"role": "user", "content": f"Question {turn}"})
        found = recurrent.generate(messages, reuse="text", stop_tokens=[0, 1], **SAMPLED | {"seed": turn})
        usual = recurrent.encode_chat(messages)
        assert tokenizer.decode(found.prompt_tokens, False) == tokenizer.decode(usual, False)
        if last:
            assert found.reused_tokens >= len(last.prompt_tokens) + len(last.tokens) - 1
        respelled += found.prompt_tokens != usual
        messages.append({"role": "assistant", "content": found.text})
        last = found
    assert respelled >= 5


def test_other_text_is_never_taken_for_the_cached_one(recurrent):
    tokenizer, draw = byte_tokenizer(), torch.Generator().manual_seed(0)
    for _ in range(300):
        cached = torch.randint(VOCABULARY, (12,), generator=draw).tolist()
        recurrent.generate(cached, max_tokens=1)
        changed = list(cached)
        changed[torch.randint(12, (), generator=draw)] = int(torch.randint(VOCABULARY, (), generator=draw))
        text = tokenizer.decode(changed, False) + " and more"
        prompt = tokenizer.encode(text, add_special_tokens=False).ids
        assert tokenizer.decode(recurrent.generate(prompt, max_tokens=0, reuse="text").prompt_tokens, False) == text


def test_cancelling_keeps_the_text_so_far_and_the_cache(model):
    whole = model.generate("The fox", **SAMPLED)
    stream = model.generate("The fox", stream=True, **SAMPLED)
    for _ in stream:
        if len(stream.tokens) == 5:
            stream.cancel()
    stream.cancel()
    assert (stream.stop_reason, stream.tokens) == ("cancelled", whole.tokens[:5])
    assert stream.text == model.decode(stream.tokens)
    assert (
        model.generate([*whole.prompt_tokens, *stream.tokens], max_tokens=1).reused_tokens
        == len(whole.prompt_tokens) + 4
    )


def test_another_thread_cancels_an_endless_answer(recurrent):
    stream = recurrent.generate([5], max_tokens=None, ignore_eos=True, stream=True)
    next(iter(stream))
    canceller = threading.Thread(target=stream.cancel)
    canceller.start()
    list(stream)
    canceller.join()
    assert stream.stop_reason == "cancelled"
    assert recurrent.generate([5, 6], max_tokens=4, ignore_eos=True).tokens == eager_greedy([5, 6], 4)


class Slow(scripted.Recurrent):
    """Each call takes long enough for the runtime to let signal handlers run."""

    def forward(self, tokens, start):
        busy = self.table.repeat(2, 2) + tokens[0, 0]
        for _ in range(40):
            busy = (busy @ busy).tanh()
        return super().forward(tokens, start) + 0 * busy[0, 0]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_a_signal_ends_a_prompt_of_many_calls():
    def during_the_prompt(act):
        stream = model.generate([5] * 90_000, stream=True)
        earlier = signal.signal(signal.SIGALRM, lambda *_: act(stream))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            list(stream)
        finally:
            signal.signal(signal.SIGALRM, earlier)
        return stream

    def interrupt(_):
        raise KeyboardInterrupt

    with edgeling.language.load(scripted.export(Slow(), context=10**5), threads=1) as model:
        with pytest.raises(KeyboardInterrupt):
            during_the_prompt(interrupt)
        assert during_the_prompt(lambda stream: stream.cancel()).stop_reason == "cancelled"
        assert model.generate([5] * 40, max_tokens=1).tokens == eager_greedy([5] * 40, 1)
        with pytest.raises(ProgramError, match="closed the model"):
            during_the_prompt(lambda _: model.close())
