"""Parts in random combinations, since each can disturb the offsets that the next one starts from."""

import functools
import os
import random

import pytest
from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers, processors
from tokenizing import tiny

COUNT = int(os.environ.get("EDGELING_RANDOM_TOKENIZERS", 12))

NORMALIZERS = (
    *(normalizers.NFC, normalizers.NFD, normalizers.NFKC, normalizers.NFKD, normalizers.Nmt, normalizers.Strip),
    *(normalizers.Lowercase, normalizers.StripAccents, normalizers.BertNormalizer, functools.cache(tiny.charsmap)),
    lambda: normalizers.Prepend("▁"),
    lambda: normalizers.Replace(" ", "▁"),
    lambda: normalizers.Replace(Regex(r"\s{2,}|[\n\r\t]"), " "),
    lambda: normalizers.Replace(Regex(r"\A +|[e\p{M}]"), ""),
)
PRE_TOKENIZERS = (
    *(pre_tokenizers.BertPreTokenizer, pre_tokenizers.Whitespace, pre_tokenizers.WhitespaceSplit),
    *(pre_tokenizers.Digits, pre_tokenizers.Punctuation, pre_tokenizers.Metaspace, pre_tokenizers.ByteLevel),
    lambda: pre_tokenizers.Metaspace(prepend_scheme="first", split=False),
    lambda: pre_tokenizers.Split(Regex(tiny.WORD_PATTERNS["gpt4o"]), "removed", invert=True),
)
MODELS = (
    *(tiny.word_pieces, tiny.unigram, tiny.byte_pairs),
    lambda: tiny.byte_pairs(byte_level=True),
    lambda: tiny.byte_pairs(extra=tiny.BYTES, unk_token="<unk>", byte_fallback=True, ignore_merges=True),
    lambda: tiny.unigram(tiny.BYTES, byte_fallback=True),
)
PROCESSORS = (
    None,
    processors.ByteLevel(trim_offsets=True),
    processors.RobertaProcessing(("</s>", 2), ("<s>", 1), add_prefix_space=False),
    tiny.template("<s> $A", "<s> $A </s> $B:1"),
)
DECODERS = (decoders.ByteFallback, decoders.ByteLevel, decoders.Fuse, decoders.Metaspace, decoders.WordPiece)


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_pipeline(seed):
    draw = random.Random(seed)

    def some(makers):
        return [make() for make in draw.choices(makers, k=draw.randint(1, 3))]

    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    added = [AddedToken(text, **{flag: draw.random() < 0.4 for flag in flags}) for text in ("At", "[MASK]", "ü", "7:")]
    normalizer, splitter = normalizers.Sequence(some(NORMALIZERS)), pre_tokenizers.Sequence(some(PRE_TOKENIZERS))
    framing, decoder = draw.choice(PROCESSORS), decoders.Sequence(some(DECODERS))
    tiny.check(tiny.assemble(draw.choice(MODELS)(), normalizer, splitter, framing, decoder, added))
