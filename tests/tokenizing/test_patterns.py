"""Regular expressions against Oniguruma, which `tokenizers` runs."""

import random

import pytest
from tokenizers import Regex, pre_tokenizers
from tokenizing.tiny import check, showing_words, strings_over

from edgeling.errors import ExportError
from edgeling.tasks.tokenizer import Tokenizer
from edgeling.tokenizing import compile_tokenizer, compiling
from edgeling.tokenizing.comparison import Comparison


def splitting_at(*expressions):
    splits = [pre_tokenizers.Split(Regex(expression), "isolated") for expression in expressions]
    return showing_words(pre_tokenizers.Sequence(splits))


@pytest.mark.parametrize(
    "expression",
    [
        r"^a+|b+$|\Ac|c\z",
        r"(?<=a)b+|(?<![a-c])\d(?=\n)",
        r"a{2}?b|b{,2}c|c{2,}?|{|a{x}",
        r"a(?i)s|k",
        r"(?i:'s|'k(?-i:a))",
        r" ?[^(\s|[.,!?…。])]+",
        r"[]a]+|[\]\[-]|[[:upper:]&&[^S]]",
        r"\x61\u0062|\x{1F600}|\.\t?|(?<name>c.)",
        r"[\x{50000}-\x{50010}]+|\P{L}\h|\w\W",
        r"[一-龥\u3040-\u30ff]+|\p{Han}|[!-/:-~][A-Za-z]+",
    ],
)
def test_syntax(expression):
    texts = strings_over("aabbcc1sSkK'\u017f\u212a{}[]-.\t\n\U0001f600\U00050010\U00050011", 800)
    check(splitting_at(expression), texts, count=100)


def random_expression(draw, depth):
    """It never matches an empty text."""
    if depth == 0:
        return draw.choice(("a", "b", "c", "[ab]", "[^a]", ".", "a++", "[bc]*+a", "b?+."))
    first, second = random_expression(draw, depth - 1), random_expression(draw, draw.randrange(depth))
    required, optional = draw.choice(("+", "+?", "{2}", "{1,2}", "{1,2}?")), draw.choice(("?", "??", "*", "*?"))
    look = draw.choice(("(?!a)", "(?=[bc])", "(?<!b)", "$"))
    forms = (first + second, f"(?:{first}|{second})", f"(?:{first}){required}", first + look)
    return draw.choice((*forms, f"(?:{first}){optional}{second}", f"{first}(?:{second}){optional}"))


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions(seed, monkeypatch):
    """On short texts alone: with nested repeats, Oniguruma gives up on the long ones of export's corpus."""
    monkeypatch.setattr(compiling, "compare_on_corpus", lambda *arguments: None)
    draw = random.Random(seed)
    expression = "|".join(random_expression(draw, 3) for _ in range(2))
    original = splitting_at(expression)
    comparison = Comparison(original, Tokenizer(compile_tokenizer(original)))
    assert list(comparison.differences(strings_over("abc", 150, longest=12))) == [], expression


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (r"a*", "can match an empty text"),
        (r"(?:a?)+b", "repeats a part that can match an empty text"),
        (r"(a)\1", r"'\\1' at character 3"),
        (r"(?>a+)b", "at character 0"),
        (r"\d(?=\d\d)", "looks around at more than one character"),
        (r"(?:ab)++", "possessively"),
        (r"(?i)ss", "ligature"),
        (r"(?i:é)", "not ASCII"),
        (r"a{2000}", "more than 1024 instructions"),
        ("".join(f"[a{chr(0x100 + index)}]" for index in range(33)), "more than 32"),
    ],
)
def test_what_is_not_supported_is_named(expression, cause):
    with pytest.raises(ExportError, match=f"pre-tokenizer Split has the pattern .*{cause}"):
        compile_tokenizer(splitting_at(expression))
