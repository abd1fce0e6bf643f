"""Each part of a tokenizer, with each of its options, against the `tokenizers` library."""

import itertools

import pytest
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors
from tokenizing import tiny
from tokenizing.tiny import assemble, check, showing_words, strings_over

BEHAVIORS = ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")


def short(part):
    return str(part)[:90]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_family(family):
    check(tiny.FAMILIES[family](), count=600)


@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.BertNormalizer(lowercase=False),
        normalizers.BertNormalizer(strip_accents=False),
        normalizers.BertNormalizer(clean_text=False, handle_chinese_chars=False, strip_accents=True, lowercase=False),
        normalizers.Lowercase(),
        normalizers.Nmt(),
        normalizers.ByteLevel(),
        normalizers.Strip(),
        normalizers.Strip(left=False),
        normalizers.Replace("e ", "<>"),
        normalizers.Replace(Regex(r"\s+"), ""),
        normalizers.Sequence([normalizers.Strip(), normalizers.Prepend("ab")]),
        normalizers.Sequence([normalizers.NFKD(), normalizers.Sequence([normalizers.StripAccents()])]),
    ],
    ids=short,
)
def test_a_normalizer(normalizer):
    check(assemble(normalizer=normalizer))


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_a_normal_form_orders_and_composes_marks(form):
    letters = "aeos\u03b1\u1e69\u212b\ufb01\u0b47\u0b3e\u0b57\u1100\u1161\u11a7\u11a8\uac00\uac01\u304b"
    marks = "\u0301\u0302\u0307\u0308\u0313\u031b\u0323\u0334\u0344\u0345\u0f73\u3099\uff9e"
    check(assemble(normalizer=getattr(normalizers, form)()), strings_over(letters + marks))


def test_a_character_map_follows_grapheme_clusters():
    """Every kind of character is a key, so that each rule for clusters shows in the result."""
    keys = "a\r\u00a9\u2122\u0301\u0600\u0903\u0915\u094d\u200d\u1100\u1161\u11a8\uac00\uac01"
    rules = {key: "xyz"[: index % 4] for index, key in enumerate(keys, start=1)} | {"e\u0301": "E", "\x02": ""}
    alphabet = keys + "e\n\x02\u0301\u0301\u200c\u093c\U0001f600\U0001f3fd\U0001f1ef\U000e0001"
    joined = ["\U0001f600\u200d\u2122\u0301", "\u0915\u094d\u0915\u0301", "\u0915\u094d\u200c\u0915\u0301"]
    texts = [*strings_over(alphabet, 6000), *strings_over([*joined, *alphabet], 2000, longest=3)]
    check(assemble(normalizer=tiny.charsmap(rules)), texts)


@pytest.mark.parametrize(
    "splitter",
    [
        pre_tokenizers.Whitespace(),
        pre_tokenizers.WhitespaceSplit(),
        pre_tokenizers.BertPreTokenizer(),
        pre_tokenizers.Digits(individual_digits=False),
        pre_tokenizers.Digits(individual_digits=True),
        pre_tokenizers.CharDelimiterSplit("e"),
        pre_tokenizers.Punctuation(),
        pre_tokenizers.Punctuation("contiguous"),
        pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)]),
        pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme="first")]),
    ],
    ids=short,
)
def test_a_pre_tokenizer(splitter):
    check(showing_words(splitter))


@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("invert", [False, True])
def test_what_a_split_does_with_its_delimiters(behavior, invert):
    check(showing_words(pre_tokenizers.Split(Regex("-|ab"), behavior, invert)), strings_over("ab-", 200), count=0)


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [False, True])
def test_metaspace(scheme, split):
    options = {"prepend_scheme": scheme, "split": split}
    parts = (normalizers.Strip(), pre_tokenizers.Metaspace(**options), None, decoders.Metaspace(**options))
    check(assemble(tiny.unigram(), *parts), strings_over(["a", " ", "▁", "<s>"], 200), count=0)


MODELS = {
    "byte pairs that drop": tiny.byte_pairs,
    "byte pairs with unknowns": lambda: tiny.byte_pairs(unk_token="<unk>"),
    "byte pairs that lack their unknown token": lambda: tiny.byte_pairs(unk_token="none"),
    "byte pairs with fused unknowns": lambda: tiny.byte_pairs(unk_token="<unk>", fuse_unk=True),
    "byte pairs with some bytes": lambda: tiny.byte_pairs(
        extra=tiny.BYTES[:0xE4], unk_token="<unk>", byte_fallback=True
    ),
    "byte pairs with affixes": lambda: models.BPE(
        tiny.numbered([*tiny.SPECIAL, "a", "a</w>", "##a", "##e", "##e</w>", "ae", "##ae</w>", "aae</w>"]),
        [("##a", "##e</w>"), ("a", "##e"), ("a", "##ae</w>")],
        unk_token="<unk>",
        continuing_subword_prefix="##",
        end_of_word_suffix="</w>",
    ),
    "word pieces of short words": lambda: tiny.word_pieces(max_input_chars_per_word=4),
    "word pieces without a prefix": lambda: tiny.word_pieces(prefix=""),
    "unigram with bytes": lambda: tiny.unigram(tiny.BYTES, byte_fallback=True),
    "unigram with some bytes": lambda: tiny.unigram(tiny.BYTES[:0xE4], byte_fallback=True),
    "unigram with a token twice": lambda: tiny.unigram(["a", "ee"]),
    "unigram without an unknown token": lambda: tiny.unigram(unknown=None),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name):
    check(assemble(MODELS[name](), pre_tokenizer=pre_tokenizers.WhitespaceSplit()), strings_over("aae ", 200))


@pytest.mark.parametrize("normalized", [False, True])
def test_added_tokens_with_every_set_of_flags(normalized):
    flags = itertools.product((False, True), repeat=3)
    added = [
        AddedToken(content, single_word=single, lstrip=left, rstrip=right, normalized=normalized)
        for content, (single, left, right) in zip(["A", "Ab", "b", "c", "cc", "D", "d!", "!"], flags, strict=True)
    ]
    framing = processors.ByteLevel(trim_offsets=True)
    original = assemble(normalizer=normalizers.Lowercase(), processor=framing, added=[*added, " \n"])
    check(original, strings_over("AabcDd!_é  \n\u3000"))


def test_special_tokens_that_are_left_as_text():
    original = tiny.roberta()
    original.encode_special_tokens = True
    assert 1 not in check(original).encode("a<s>b", add_special_tokens=False)


@pytest.mark.parametrize(
    "framing",
    [
        processors.ByteLevel(trim_offsets=True),
        processors.RobertaProcessing(("</s>", 2), ("<s>", 1), trim_offsets=True, add_prefix_space=True),
        processors.Sequence([tiny.template("<s> $A", "<s> $A </s> $B:1"), processors.ByteLevel(trim_offsets=True)]),
        tiny.template("$A:2 </s> <s>:3", "$B:0 </s>:1 $A:1"),
    ],
    ids=short,
)
def test_a_post_processor(framing):
    original = assemble(tiny.byte_pairs(True), None, pre_tokenizers.ByteLevel(add_prefix_space=True), framing)
    check(original, strings_over(["a", " ", "é", "\u3000", "<s>"], 400))


@pytest.mark.parametrize(
    "decoder",
    [
        decoders.WordPiece(cleanup=True),
        decoders.WordPiece(prefix="a", cleanup=False),
        decoders.BPEDecoder("</w>"),
        decoders.ByteFallback(),
        decoders.ByteLevel(),
        decoders.Strip("a", 2, 0),
        decoders.Sequence([decoders.Replace(Regex("[#a]+"), ""), decoders.Metaspace()]),
    ],
    ids=short,
)
def test_a_decoder(decoder):
    tokens = ["a", "aaab", "##a", "##", "a</w>", ".", "' x", "n't", "do not", "'ve", "▁a▁", "Ã", "©", "ðŁ", "Ġ渡"]
    tokens += ["<0xC3>", "<0xa9>", "<0x41>", "<0xED>", "<0xZZ>"]
    check(assemble(models.WordLevel(tiny.numbered([*tiny.SPECIAL, *tokens]), "<unk>"), decoder=decoder), count=1500)


def test_a_decoder_that_strips_both_ends():
    vocabulary = tiny.numbered([*tiny.SPECIAL, "b", "aab", "aaabaaa", "ba"])
    check(assemble(models.WordLevel(vocabulary, "<unk>"), decoder=decoders.Strip("a", 1, 2)))
