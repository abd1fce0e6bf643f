"""Tiny tokenizers of every kind, trained in a moment, and the check that most tests are one call to."""

import functools
import itertools
import json
import random
import tempfile
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from edgeling.tasks.tokenizer import Tokenizer as NativeTokenizer
from edgeling.tokenizing import compile_tokenizer, corpus
from edgeling.tokenizing.comparison import Comparison, texts_for

SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD = r"[^\r\n\p{L}\p{N}]?"
WORD_PATTERNS = {
    "llama3": CONTRACTIONS + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "qwen": CONTRACTIONS + "|" + LEAD + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "gpt4o": f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?|"
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|"
    + SPACES,
    "possessive": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s",
}


def check(original, texts=(), count=300):
    """Compiles it, and compares it on `texts` and on other random ones than export's."""
    native = NativeTokenizer(compile_tokenizer(original))
    differences = Comparison(original, native).differences([*texts, *texts_for(original, count, seed=2)])
    assert list(itertools.islice(differences, 3)) == []
    return native


def strings_over(alphabet, count=1500, longest=8):
    draw = random.Random(3)
    return ["".join(draw.choices(alphabet, k=draw.randint(1, longest))) for _ in range(count)]


@functools.cache
def _trained(byte_level, merges):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel() if byte_level else pre_tokenizers.Metaspace()
    alphabet = pre_tokenizers.ByteLevel.alphabet() if byte_level else []
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, show_progress=False)
    sentences = [text for text in corpus.fixed_texts([]) if len(text) > 30]
    tokenizer.train_from_iterator(sentences if byte_level else sentences[:9], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    pairs = [tuple(pair) for pair in model["merges"][:merges]]
    characters = sorted(token for token in model["vocab"] if len(token) == 1)
    return list(dict.fromkeys([*characters, *map("".join, pairs)])), pairs


def numbered(tokens):
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def byte_pairs(byte_level=False, extra=(), merges=200, **options):
    tokens, pairs = _trained(byte_level, merges)
    return models.BPE(numbered([*SPECIAL, *extra, *tokens]), pairs, **options)


def word_pieces(merges=200, prefix="##", **options):
    """The library's own trainers of WordPiece and Unigram differ from run to run, so both take BPE's tokens."""
    tokens = [token.strip("▁") for token in _trained(False, merges)[0] if token != "▁"]
    vocabulary = numbered([*SPECIAL, *tokens, *(prefix + token for token in tokens[10:])])
    return models.WordPiece(vocabulary, unk_token="<unk>", continuing_subword_prefix=prefix, **options)


def unigram(extra=(), merges=200, unknown=0, byte_fallback=False):
    """Few scores, so that many paths tie."""
    draw = random.Random(0)
    tokens = [token for token in _trained(False, merges)[0] if token != "e"]
    scored = [(token, -draw.choice((1.1, 2.2, 3.3, 7.0))) for token in [*SPECIAL, *extra, *tokens]]
    return models.Unigram(scored, unknown, byte_fallback)


def assemble(model=None, normalizer=None, pre_tokenizer=None, processor=None, decoder=None, added=()):
    """Without a model, each byte is a token, so that the ids show all that a normalizer does."""
    tokenizer = Tokenizer(model or models.BPE(numbered([*SPECIAL, *BYTES]), [], byte_fallback=True))
    parts = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "post_processor": processor, "decoder": decoder}
    for name, part in parts.items():
        if part is not None:
            setattr(tokenizer, name, part)
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(list(added))
    return tokenizer


def showing_words(pre_tokenizer):
    """Each word is one token, so that the offsets show all that a pre-tokenizer does."""
    return assemble(models.WordLevel(numbered([*SPECIAL, "a", "▁a"]), "<unk>"), pre_tokenizer=pre_tokenizer)


def charsmap(rules=None):
    """SentencePiece's usual map, or one of these rules."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.tsv")
        lines = ("\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule) for rule in (rules or {}).items())
        path.write_text("\n".join(lines) + "\n")
        source = {"rule_tsv": str(path)} if rules else {"rule_name": "nmt_nfkc"}
        proto = ModelProto.FromString(sentencepiece.SentencePieceNormalizer(**source).serialized_model_proto())
    return normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)


def template(single, pair):
    return processors.TemplateProcessing(single=single, pair=pair, special_tokens=[("<s>", 1), ("</s>", 2)])


def bert(merges=200):
    framing = processors.BertProcessing(("</s>", 2), ("<s>", 1))
    parts = (normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer(), framing, decoders.WordPiece())
    return assemble(word_pieces(merges), *parts, added=["Ferry"])


def roberta(merges=200):
    framing = processors.RobertaProcessing(("</s>", 2), ("<s>", 1), trim_offsets=True, add_prefix_space=False)
    parts = (None, pre_tokenizers.ByteLevel(add_prefix_space=False), framing, decoders.ByteLevel())
    return assemble(byte_pairs(True, merges=merges), *parts, added=[AddedToken("<mask>", lstrip=True, special=True)])


def llama2(merges=200):
    model = byte_pairs(extra=BYTES, merges=merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    added = [AddedToken("[MASK]", rstrip=True, normalized=False)]
    return assemble(model, normalizer, None, template("<s> $A", "<s> $A <s>:1 $B:1"), decoders.Sequence(steps), added)


def gemma():
    model = byte_pairs(extra=BYTES, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    splitter = pre_tokenizers.Split(" ", "merged_with_previous")
    added = [AddedToken(run, normalized=False) for run in ("\n", "\n\n", "\n\n\n", "▁▁", "▁▁▁")]
    return assemble(model, normalizers.Replace(" ", "▁"), splitter, None, decoder, added)


def split_by_pattern(name, merges=200):
    """In the manner of Llama 3 and Qwen."""
    words = pre_tokenizers.Split(Regex(WORD_PATTERNS[name]), "isolated")
    splitter = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])
    framing = processors.Sequence([processors.ByteLevel(trim_offsets=False), template("<s> $A", "<s> $A <s>:1 $B:1")])
    model = byte_pairs(True, ["Ġchecked"], merges, ignore_merges=name == "llama3")
    return assemble(model, normalizers.NFC() if name == "qwen" else None, splitter, framing, decoders.ByteLevel())


def t5(rules=None, merges=200):
    normalizer = normalizers.Sequence([charsmap(rules), normalizers.Replace(Regex(" {2,}"), " ")])
    parts = (normalizer, pre_tokenizers.Metaspace(), template("$A </s>", "$A </s> $B </s>"), decoders.Metaspace())
    return assemble(unigram(merges=merges), *parts, added=[AddedToken("late", single_word=True)])


FAMILIES = {
    "bert": bert,
    "roberta": roberta,
    "llama2": llama2,
    "gemma": gemma,
    "t5": t5,
    **{name: functools.partial(split_by_pattern, name) for name in WORD_PATTERNS},
}
