"""Tables of each version keep their answers. Those were taken from `tokenizers` when the tables were written.

After a change of version, `python -m tokenizing.test_golden` adds a folder for it. The fuzzer's seeds in
tests/fuzz/corpus are copies, since between them these tables have every step and model.
"""

import json
from pathlib import Path

import pytest
from tokenizing import tiny

from edgeling.tasks.tokenizer import Tokenizer
from edgeling.tokenizing import compile_tokenizer, records

GOLDEN = Path(__file__).with_name("golden")
TEXTS = ("", "The Ferry isn't  late: 1234!\n", "<s> Où est l'e\u0301te\u0301? \ufb01 [MASK] <mask>", "渡轮 배는 😀")
KINDS = {
    "word_pieces": lambda: tiny.bert(merges=30),
    "byte_level": lambda: tiny.roberta(merges=30),
    "byte_fallback": lambda: tiny.llama2(merges=30),
    "pattern": lambda: tiny.split_by_pattern("qwen", merges=30),
    "unigram": lambda: tiny.t5({"\ufb01": "fi", "e\u0301": "E", "\x01": "", "\u2122": "TM", "\u0958": "k"}, merges=30),
}


@pytest.mark.parametrize("version", range(1, records.VERSION + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_golden_tables(version, kind):
    folder = GOLDEN / str(version)
    tokenizer = Tokenizer((folder / f"{kind}.eltk").read_bytes())
    cases = [json.loads(line) for line in (folder / f"{kind}.jsonl").read_text().splitlines()]
    assert cases
    for text, ids, decoded in cases:
        assert tokenizer.encode(text) == ids
        assert tokenizer.decode(ids) == decoded


def write_golden_tables():
    folder = GOLDEN / str(records.VERSION)
    folder.mkdir(parents=True)
    for kind, make in KINDS.items():
        original = make()
        (folder / f"{kind}.eltk").write_bytes(compile_tokenizer(original))
        encoded = {text: original.encode(text).ids for text in TEXTS}
        cases = [(text, ids, original.decode(ids)) for text, ids in encoded.items()]
        (folder / f"{kind}.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


if __name__ == "__main__":
    write_golden_tables()
