"""Greedy tokens of a float32 vision-language model beside those of transformers, for the photos that are given."""

import sys
from pathlib import Path

import torch
import transformers
from PIL import Image

import edgeling
from benchmarks.method import command_line, publish, table

QUESTION = "Describe this image."


def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="a repository or a folder")
    parser.add_argument("--file", help="the model, if it is exported already")
    parser.add_argument("--tokens", type=int, default=40, help="for each photo")
    options = parser.parse_args()
    file = options.file or edgeling.language.export(f"hf:{options.model}").buffer
    ours = edgeling.language.load(file, threads=torch.get_num_threads())
    theirs = transformers.AutoModelForImageTextToText.from_pretrained(options.model, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(options.model)
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)

    results = []
    for path in options.photos:
        photo = Image.open(path).convert("RGB")
        given = processor(text=text, images=[photo], return_tensors="pt")
        tokens = given.input_ids[0].tolist()
        whole = theirs.generate(**given, max_new_tokens=options.tokens, do_sample=False, eos_token_id=None)
        found = ours.generate(QUESTION, image=photo, max_tokens=options.tokens, ignore_eos=True)
        agreement = {
            "Same prompt tokens": found.prompt_tokens == tokens,
            "Same new tokens": found.tokens == whole[0, len(tokens) :].tolist(),
        }
        results.append({"Photo": path.name, "Prompt tokens": len(tokens), **agreement, "Text": repr(found.text)})
    rows = [list(map(str, result.values())) for result in results]
    publish(options.output, "vision_agreement", results, table(list(results[0]), rows))
    sys.exit(any(value is False for result in results for value in result.values()))


if __name__ == "__main__":
    main()
