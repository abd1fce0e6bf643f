"""Native tokenizers against the `tokenizers` library: equal answers, the speed on one thread, and the time to load.

Each pretrained tokenizer gets the same number of seeded texts in many scripts. Ids, offsets and decoded text are
compared for all of them, and pairs, type ids and truncation for a quarter. The run fails if any differs.
"""

import itertools
import os
import statistics
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import tokenizers
from huggingface_hub import hf_hub_download

from benchmarks.method import command_line, interleave, publish, ratio, table
from edgeling.tasks.tokenizer import Tokenizer
from edgeling.tokenizing import compile_tokenizer
from edgeling.tokenizing.comparison import Comparison, texts_for

REPOSITORIES = {
    "BERT, uncased": "google-bert/bert-base-uncased",
    "BERT, cased": "google-bert/bert-base-cased",
    "Multilingual BERT": "google-bert/bert-base-multilingual-cased",
    "GPT-2": "openai-community/gpt2",
    "RoBERTa": "FacebookAI/roberta-base",
    "T5": "google-t5/t5-small",
    "XLM-R": "FacebookAI/xlm-roberta-base",
    "Whisper": "openai/whisper-tiny",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
SEED = 1  # export's own comparison uses 0
TIMED_TEXTS = 3000
SENTENCES = Path(__file__).with_name("sentences.txt")


def encoding_speedup(original: tokenizers.Tokenizer, native: Tokenizer, texts: list[str], rounds: int) -> str:
    """The library takes its fastest way: one batch, no offsets, and its cache of words warm. We take a call a text."""
    runs = {
        "original": lambda: [encoding.ids for encoding in original.encode_batch_fast(texts)],
        "native": lambda: [native.encode(text) for text in texts],
    }
    times = interleave(runs, rounds, calls=1, pause=0)
    return str(ratio(times["original"], times["native"]))


def decoding_speedup(original: tokenizers.Tokenizer, native: Tokenizer, texts: list[str], rounds: int) -> str:
    batch = [native.encode(text) for text in texts]
    runs = {"original": lambda: original.decode_batch(batch), "native": lambda: [native.decode(ids) for ids in batch]}
    times = interleave(runs, rounds, calls=1, pause=0)
    return str(ratio(times["original"], times["native"]))


def measure(repository: str, count: int, rounds: int) -> dict[str, Any]:
    original = tokenizers.Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    original.no_padding()
    original.no_truncation()
    start = time.perf_counter()
    tables = compile_tokenizer(original)
    compile_seconds = time.perf_counter() - start
    load_seconds = statistics.median(timeit.repeat(lambda: Tokenizer(tables).encode("A first text."), number=1))

    native, texts = Tokenizer(tables), texts_for(original, count, SEED)
    differences = list(Comparison(original, native).differences(texts))
    for difference in differences[:5]:
        print(f"{repository}: {difference}", file=sys.stderr)

    mixed = texts[-TIMED_TEXTS:]
    english = list(itertools.islice(itertools.cycle(SENTENCES.read_text().splitlines()), TIMED_TEXTS))
    return {
        "Texts": len(texts),
        "Differences": len(differences),
        "Tables, MB": f"{len(tables) / 1e6:.2f}",
        "Compile, s": f"{compile_seconds:.1f}",
        "Load, ms": f"{load_seconds * 1e3:.3f}",
        "Encode, many scripts": encoding_speedup(original, native, mixed, rounds),
        "Encode, English": encoding_speedup(original, native, english, rounds),
        "Decode": decoding_speedup(original, native, mixed, rounds),
    }


def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("--texts", type=int, default=100_000, help="random texts for each tokenizer")
    parser.add_argument("--rounds", type=int, default=9, help="of timing")
    parser.add_argument("--only", nargs="+", choices=REPOSITORIES, default=list(REPOSITORIES), help="tokenizers")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    results = {name: measure(REPOSITORIES[name], arguments.texts, arguments.rounds) for name in arguments.only}
    header = ["Tokenizer", *next(iter(results.values()))]
    rows = [[name, *map(str, result.values())] for name, result in results.items()]
    note = f"\nThe last three columns are the time of tokenizers {tokenizers.__version__} over ours.\n"
    publish(arguments.output, "tokenizers", results, table(header, rows) + note)
    if any(result["Differences"] for result in results.values()):
        sys.exit("some answers differ")


if __name__ == "__main__":
    main()
