"""Greedy tokens of a float32 language model beside those of transformers."""

import sys

import torch
import transformers

import edgeling
from benchmarks.method import command_line, publish, table

PROMPTS = (
    "The history of the bicycle begins",
    "def fibonacci(n):\n",
    "Übersetze ins Französische: 天空为什么是蓝色的? 🙂",
    "Once",
    [{"role": "user", "content": "Why is the sky blue?"}],
)


def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a repository or a folder")
    parser.add_argument("--tokens", type=int, default=64, help="for each prompt")
    options = parser.parse_args()
    ours = edgeling.language.load(
        edgeling.language.export(f"hf:{options.model}").buffer, threads=torch.get_num_threads()
    )
    theirs = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    theirs.generation_config = transformers.GenerationConfig()  # No stop token and no penalty.
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)

    results = []
    for prompt in PROMPTS:
        if isinstance(prompt, str):
            tokens = tokenizer(prompt).input_ids
        elif not tokenizer.chat_template:
            continue
        else:
            tokens = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False)
        given = torch.tensor([tokens])
        whole = theirs.generate(given, attention_mask=torch.ones_like(given), max_new_tokens=options.tokens)
        expected = whole[0, len(tokens) :].tolist()
        found = ours.generate(prompt, max_tokens=options.tokens, ignore_eos=True)
        agreement = {
            "Same prompt tokens": found.prompt_tokens == tokens,
            "Same new tokens": found.tokens == expected,
            "Same text": found.text == tokenizer.decode(expected, skip_special_tokens=True),
        }
        results.append({"Prompt": repr(prompt), "Its tokens": len(tokens), "New": len(expected), **agreement})
    rows = [list(map(str, result.values())) for result in results]
    publish(options.output, "language_agreement", results, table(list(results[0]), rows))
    sys.exit(any(value is False for result in results for value in result.values()))


if __name__ == "__main__":
    main()
