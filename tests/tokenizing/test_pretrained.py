"""Real tokenizers, and every code point. benchmarks/tokenizers_speed.py compares many more texts."""

import pytest
from tokenizers import Tokenizer, normalizers
from tokenizing import tiny

from edgeling.tasks.tokenizer import Tokenizer as NativeTokenizer
from edgeling.tokenizing import compile_tokenizer, probes

pytestmark = pytest.mark.full


@pytest.mark.parametrize(
    "repository",
    [
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "google/flan-t5-small",
        "openai/whisper-tiny",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_a_pretrained_tokenizer(repository):
    hub = pytest.importorskip("huggingface_hub")
    original = Tokenizer.from_file(hub.hf_hub_download(repository, "tokenizer.json"))
    original.no_padding()
    original.no_truncation()
    tiny.check(original, count=2000)


def test_what_transformers_builds_for_minilm_is_small_and_equal():
    transformers = pytest.importorskip("transformers")
    original = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tables, text = compile_tokenizer(original), "Où est l'été? [MASK] 渡轮"
    assert len(tables) < 750_000
    assert NativeTokenizer(tables).encode(text) == original(text)["input_ids"]


@pytest.mark.parametrize("normalizer", [normalizers.BertNormalizer(), normalizers.NFKC()], ids=["bert", "nfkc"])
def test_a_normalizer_on_every_code_point(normalizer):
    """Export asks about only a few code points of the planes that Unicode leaves empty."""
    text = probes.text_of(probes.probed_codes(exhaustive=True))
    native = NativeTokenizer(compile_tokenizer(tiny.assemble(normalizer=normalizer)))
    normalized = bytes(id - len(tiny.SPECIAL) for id in native.encode(text))
    assert normalized == normalizer.normalize_str(text).encode()


@pytest.mark.parametrize("expression", [r"\p{L}", r"[^\s\p{L}\p{N}]", r"\p{C}", r"\p{Cn}", r"\p{Co}", r"\w"])
def test_the_sampled_code_points_stand_for_the_rest(expression):
    assert probes.matched_by(expression, False) == probes.matched_by(expression, True)
