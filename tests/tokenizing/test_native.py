"""The native tokenizer's own behaviour: bad input, long input, damaged tables, and the C interface."""

import copy
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from compiling import compile_c
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers, processors
from tokenizing import tiny

from edgeling.errors import EdgelingError, InputError, ProgramError
from edgeling.runtime.library import library
from edgeling.tasks.tokenizer import Token, Tokenizer
from edgeling.tokenizing import compile_tokenizer, records

TEXT = "The ferry isn't late. Où? 渡轮 😀"


@pytest.fixture(scope="module")
def tables():
    return compile_tokenizer(tiny.roberta())


@pytest.fixture
def tokenizer(tables):
    return Tokenizer(tables)


def test_an_empty_text(tokenizer):
    assert tokenizer.encode("") == [1, 2]
    assert tokenizer.encode("", add_special_tokens=False) == []
    assert tokenizer.decode([]) == ""


@pytest.mark.parametrize(
    "bad",
    [b"\x80", b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0\x9f\x98", b"\xe9a", b"\xff"],
)
def test_invalid_utf8_is_refused_with_its_place(tokenizer, bad):
    with pytest.raises(InputError, match="the text is not valid UTF-8 at byte 3"):
        tokenizer.encode("aé".encode() + bad)
    with pytest.raises(InputError, match="the second text is not valid UTF-8 at byte 0"):
        tokenizer.tokens("a", bad)
    assert tokenizer.decode(tokenizer.encode(TEXT)) == TEXT


def test_other_bad_input(tokenizer):
    with pytest.raises(InputError, match="not valid UTF-8 at byte 1"):
        tokenizer.encode("a\ud800")
    with pytest.raises(InputError, match="one text, not a list"):
        tokenizer.encode(["a"])
    with pytest.raises(InputError, match="has 67108865 bytes, and a tokenizer takes at most 67108864"):
        tokenizer.encode(bytes(2**26 + 1))
    with pytest.raises(InputError, match="adds 4 special tokens, and only 3 fit"):
        tokenizer.tokens("a", "b", most_tokens=3)
    with pytest.raises(InputError, match="id 1 is -100"):
        tokenizer.decode([5, -100])
    for ids in ([2**31], [1.5], [[1]], 5):
        with pytest.raises(InputError, match="one sequence of 32-bit integers"):
            tokenizer.decode(ids)


def test_a_character_without_any_token_is_refused():
    tokenizer = Tokenizer(compile_tokenizer(tiny.assemble(tiny.unigram(unknown=None))))
    with pytest.raises(InputError, match="no token for what the text has at byte 2"):
        tokenizer.encode("aa\u2603")


def test_offsets_are_whole_characters_in_bytes(tokenizer):
    spans = [(token.start, token.end) for token in tokenizer.tokens("\u2603<s>", add_special_tokens=False)]
    assert spans == [(0, 3), (0, 3), (0, 3), (3, 6)]
    assert tokenizer.tokens("")[0] == Token(id=1, start=0, end=0, type=0, framing=True)


def test_decoding_skips_ids_without_a_token(tokenizer):
    assert tokenizer.decode(np.array([*tokenizer.encode("a\0b"), 2**31 - 1])) == "a\0b"


def test_a_copy_outlives_its_original(tables):
    duplicate = copy.deepcopy(Tokenizer(tables))
    assert duplicate.decode(duplicate.encode(TEXT)) == TEXT


def test_threads_can_share_one(tokenizer):
    texts = [f"{TEXT} {index}" * 20 for index in range(200)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda text: tokenizer.decode(tokenizer.encode(text)), texts)) == texts


LONG = 300_000
TRIMMING = processors.ByteLevel(trim_offsets=True)
RUNS = {
    "merges": (tiny.llama2, "a"),
    "paths": (tiny.t5, "a"),
    "marks to sort": (lambda: tiny.assemble(normalizer=normalizers.NFC()), "\u0301\u0323"),
    "one grapheme": (tiny.t5, "\u0915\u094d"),
    "spaces in a pattern": (tiny.FAMILIES["gpt4o"], " "),
    "spaces before the end": (lambda: tiny.assemble(normalizer=normalizers.Strip(left=False)), " "),
    "spaces that tokens take": (lambda: tiny.assemble(processor=TRIMMING, added=[AddedToken(" ", rstrip=True)]), " "),
    "nested repeats": (lambda: tiny.showing_words(pre_tokenizers.Split(Regex("(?:q+)+z|q"), "isolated")), "q"),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_long_run_ends(name):
    """In quadratic time each would take minutes, and with a frame of stack for each character it would crash."""
    make, unit = RUNS[name]
    text = unit * LONG + "a"
    last = Tokenizer(compile_tokenizer(make())).tokens(text, add_special_tokens=False)[-1]
    assert last.end == len(text.encode())


def test_other_bytes_and_newer_tables_are_refused(tables, monkeypatch):
    with pytest.raises(ProgramError, match="not a tokenizer's tables"):
        Tokenizer(b'{"version": "1.0"}')
    for size in (8, 100, len(tables) // 2, len(tables) - 40):
        with pytest.raises(ProgramError, match="damaged"):
            Tokenizer(tables[:size])
    monkeypatch.setattr(records, "VERSION", 2)
    with pytest.raises(ProgramError, match="have version 2, and this runtime reads version 1"):
        compile_tokenizer(tiny.assemble())


def test_damaged_tables_give_an_answer_or_an_error(tables):
    draw, outcomes = random.Random(0), set()
    for _ in range(500):
        damaged = bytearray(tables)
        for _ in range(8):
            damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        try:
            tokenizer = Tokenizer(damaged)
            outcomes.add(type(tokenizer.decode(tokenizer.encode(TEXT))))
        except EdgelingError:
            outcomes.add(EdgelingError)
    assert outcomes == {str, EdgelingError}


def test_from_c(tables, tokenizer, tmp_path):
    (tmp_path / "tables").write_bytes(tables)
    runtime = Path(library()._name)
    source = Path(__file__).with_name("round_trip.c")
    program = compile_c(source, tmp_path / "round_trip", runtime, f"-Wl,-rpath,{runtime.parent}")
    lines = subprocess.check_output([program, tmp_path / "tables", TEXT], encoding="utf-8").splitlines()
    assert [int(word) for word in lines[0].split()] == tokenizer.encode(TEXT)
    assert lines[1] == TEXT
    assert lines[2].startswith("tables is NULL")
