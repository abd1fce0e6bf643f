"""An encoder-decoder's greedy tokens for 12 prompts, beside those of transformers.

python -m benchmarks.text_to_text_agreement FILE.pte [--model google/flan-t5-small]

FILE.pte is what `edgeling export hf:MODEL` wrote. It fails unless all answers are equal, as they should be in float.
"""

import argparse
import sys
from pathlib import Path

import transformers

from edgeling import language

SENTENCES = Path(__file__).with_name("sentences.txt").read_text().splitlines()
PROMPTS = [
    *(f"Translate English to German: {sentence}" for sentence in SENTENCES[:6]),
    *(f"Answer the question at length. {sentence} Why?" for sentence in SENTENCES[6:10]),
    "Summarize: " + " ".join(SENTENCES[:24]),
    "Hello",
]
MOST_TOKENS = 48
# A repository's own settings may ask for a search.
GREEDY = {"num_beams": 1, "do_sample": False, "no_repeat_ngram_size": 0, "min_length": 0, "forced_eos_token_id": None}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(options.model, dtype="float32")
    network.generation_config.update(**GREEDY)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    forced = int(network.generation_config.forced_bos_token_id is not None)
    ours = language.load(options.file, threads=options.threads)

    equal = 0
    for prompt in PROMPTS:
        written = network.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=MOST_TOKENS + forced)
        expected = [token for token in written[0, 1 + forced :].tolist() if token != tokenizer.eos_token_id]
        found = ours.generate(prompt, max_tokens=MOST_TOKENS)
        is_equal = list(found.tokens) == expected
        print(f"{'equal' if is_equal else 'other'}  {len(expected):3} tokens  {found.text:.80}")
        equal += is_equal
    print(f"{equal} of {len(PROMPTS)} are equal.")
    return 0 if equal == len(PROMPTS) else 1


if __name__ == "__main__":
    sys.exit(main())
