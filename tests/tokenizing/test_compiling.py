"""What `compile_tokenizer` takes, and what it refuses."""

import dataclasses

import pytest
from tokenizers import AddedToken, decoders, normalizers, pre_tokenizers, processors
from tokenizing import tiny

from edgeling.errors import ExportError
from edgeling.tasks.tokenizer import Tokenizer
from edgeling.tokenizing import compile_tokenizer, steps

LONG_TEXT = "the ferry leaves at seven and it is not late"


def test_a_path_and_transformers_give_the_same_tables(tmp_path):
    transformers = pytest.importorskip("transformers")
    original, path = tiny.roberta(), tmp_path / "tokenizer.json"
    path.write_text(original.to_str(), encoding="utf-8-sig")
    tables = compile_tokenizer(original)
    assert compile_tokenizer(path) == compile_tokenizer(str(path)) == tables
    assert compile_tokenizer(transformers.PreTrainedTokenizerFast(tokenizer_object=original)) == tables


def test_padding_and_truncation_are_ignored_and_left_as_they_were():
    original = tiny.bert()
    expected = original.encode(LONG_TEXT).ids
    original.enable_padding(length=64, pad_id=2, pad_to_multiple_of=8)
    original.enable_truncation(6, stride=1, strategy="only_first")
    before = original.to_str()
    assert Tokenizer(compile_tokenizer(original)).encode(LONG_TEXT) == expected
    assert original.to_str() == before


@pytest.mark.parametrize("side", ["left", "right"])
def test_truncation_is_that_of_transformers(side):
    transformers = pytest.importorskip("transformers")
    original = transformers.PreTrainedTokenizerFast(tokenizer_object=tiny.bert(), truncation_side=side)
    native = Tokenizer(compile_tokenizer(original))
    texts = ["a", "a b c", "c b a", "a b c d e f g"]
    for first, second, most in ((a, b, most) for a in texts for b in texts for most in range(3, 16)):
        expected = original(first, second, truncation=True, max_length=most, return_token_type_ids=True)
        tokens = native.tokens(first, second, most_tokens=most)
        assert [token.id for token in tokens] == expected["input_ids"]
        assert [token.type for token in tokens] == expected["token_type_ids"]


class InPython:
    def pre_tokenize(self, text):
        pass


TRIMMING = processors.ByteLevel(trim_offsets=True)
REFUSED = {
    "pre-tokenizer UnicodeScripts is not supported": lambda: {"pre_tokenizer": pre_tokenizers.UnicodeScripts()},
    "decoder CTC is not supported": lambda: {"decoder": decoders.Sequence([decoders.Fuse(), decoders.CTC()])},
    "written in Python": lambda: {"pre_tokenizer": pre_tokenizers.PreTokenizer.custom(InPython())},
    "BPE has dropout": lambda: {"model": tiny.byte_pairs(dropout=0.1)},
    "post-processor repeats a text": lambda: {"processor": tiny.template("$A $A", "$A $B")},
    "trims a text twice": lambda: {"processor": processors.Sequence([TRIMMING, TRIMMING])},
    "normalizer takes 257 steps": lambda: {"normalizer": normalizers.Sequence([normalizers.Prepend("a")] * 257)},
    "added token 'a' is normalized to": lambda: {
        "normalizer": normalizers.Lowercase(),
        "added": [AddedToken("A"), "a"],
    },
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_part_that_is_not_supported_is_named(cause):
    with pytest.raises(ExportError, match=cause):
        compile_tokenizer(tiny.assemble(**REFUSED[cause]()))


@pytest.mark.parametrize(("stage", "sign"), [("of_normalizer", "token 1 is"), ("of_decoder", "are decoded as")])
def test_tables_that_give_other_answers_are_refused(monkeypatch, stage, sign):
    right = getattr(steps, stage)
    monkeypatch.setattr(steps, stage, lambda part: tuple(dataclasses.replace(step, text="x") for step in right(part)))
    with pytest.raises(ExportError, match=f"{sign}.*normalizer Prepend.*decoder Strip"):
        compile_tokenizer(tiny.llama2())


def test_what_is_no_tokenizer_is_refused(tmp_path):
    (tmp_path / "vocab.json").write_text('{"a": 0}')
    for path in (tmp_path / "vocab.json", tmp_path / "missing.json", tmp_path):
        with pytest.raises(ExportError, match=r"cannot read .*Give the path of a tokenizer\.json"):
            compile_tokenizer(path)
    with pytest.raises(ExportError, match="a dict is not built on the tokenizers library"):
        compile_tokenizer({})
