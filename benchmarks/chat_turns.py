"""The time to the first token of a chat's tenth turn, over that of its first."""

import statistics
import time

import edgeling
from benchmarks.method import command_line, publish, table

QUESTIONS = (
    "Why is the sky blue?",
    "Why is grass green?",
    "What makes a rainbow?",
    "How do clouds form?",
    "Why is the sea salty?",
    "What causes the tides?",
    "Why does ice float?",
    "How does a compass work?",
    "What is lightning made of?",
    "Why is the sunset red?",
)
_REUSES = {"`edgeling chat`": "text", "`generate(messages)`": None, '`reuse="nothing"`': "nothing"}


def first_token_seconds(model: edgeling.language.LanguageModel, reuse: str | None, seed: int) -> list[float]:
    """For each turn, from the messages to the first token, with the template and the tokenizer.

    On one thread the CPU time is the wait, without what other programs add to it.
    """
    model.generate([0], max_tokens=1, reuse="nothing")  # The first turn finds nothing of the last chat.
    messages, seconds = [], []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        start = time.process_time()
        answer = model.generate(messages, max_tokens=64, temperature=0.8, seed=seed, reuse=reuse, stream=True)
        next(iter(answer), None)
        seconds.append(time.process_time() - start)
        for _ in answer:
            pass
        messages.append({"role": "assistant", "content": answer.text})
    return seconds


def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a repository or a folder")
    parser.add_argument("--file", help="a language model that is exported already, in place of --model at int8")
    parser.add_argument("--chats", type=int, default=3, help="of which the medians are taken")
    options = parser.parse_args()
    file = options.file or edgeling.language.export(f"hf:{options.model}", quantize="int8").buffer

    results = []
    with edgeling.language.load(file, threads=1) as model:
        model.generate(QUESTIONS[0], chat=True, max_tokens=1)  # Compiles the template, and touches the weights.
        for name, reuse in _REUSES.items():
            chats = [first_token_seconds(model, reuse, seed) for seed in range(options.chats)]
            results.append(
                {
                    "way": name,
                    "first_ms": 1000 * statistics.median(chat[0] for chat in chats),
                    "tenth_over_first": statistics.median(chat[-1] / chat[0] for chat in chats),
                    "slowest_over_first": max(max(chat) / chat[0] for chat in chats),
                }
            )
    header = ["Way", "First turn, ms", "Tenth over first", "Slowest over first"]
    rows = [[way, *(f"{number:.2f}" for number in numbers)] for way, *numbers in map(dict.values, results)]
    publish(options.output, "chat_turns", results, table(header, rows))


if __name__ == "__main__":
    main()
