"""What a float16 or an int8 cache costs in accuracy and gains in time, beside a float32 one. Weights are float32."""

import pydoc_data.topics
import statistics
import time

import torch

import edgeling
from benchmarks.method import command_line, publish, table

PRECISIONS = ("float32", "float16", "int8")
TOKENS_PER_CALL, TIMED_CALLS = 8, 30


def _log_probabilities(model: edgeling.Model, tokens: list[int]) -> torch.Tensor:
    """Of the token after each call."""
    starts = range(0, len(tokens), TOKENS_PER_CALL)
    calls = ((torch.tensor([tokens[start : start + TOKENS_PER_CALL]]), torch.tensor([start])) for start in starts)
    return torch.cat([model(*call) for call in calls]).double().log_softmax(1)


def _token_milliseconds(model: edgeling.Model, position: int) -> float:
    """CPU time, on one thread."""
    before = time.thread_time()
    model(torch.tensor([[0]]), torch.tensor([position]))
    return 1000 * (time.thread_time() - before)


def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a repository or a folder")
    parser.add_argument("--tokens", type=int, default=2000, help="of Python's reference manual, which is the text")
    options = parser.parse_args()
    models = {}
    for precision in PRECISIONS:
        program = edgeling.language.export(f"hf:{options.model}", max_context=options.tokens + 1, cache=precision)
        models[precision] = edgeling.load(program.buffer, threads=1)
    with edgeling.language.load(program.buffer) as language_model:
        tokens = language_model.encode(pydoc_data.topics.topics["specialnames"])[: options.tokens]
    found = {precision: _log_probabilities(model, tokens) for precision, model in models.items()}
    rounds = [{name: _token_milliseconds(models[name], len(tokens)) for name in models} for _ in range(TIMED_CALLS)]

    exact = found["float32"]
    results = [
        {
            "Cache": precision,
            "KL divergence": f"{(exact.exp() * (exact - ours)).sum(1).mean():.1e}",
            "Same next token": f"{int((exact.argmax(1) == ours.argmax(1)).sum())} of {len(exact)}",
            "CPU ms for the last token": f"{statistics.median(times[precision] for times in rounds):.1f}",
        }
        for precision, ours in found.items()
    ]
    rows = [list(result.values()) for result in results]
    publish(options.output, "language_cache", results, table(list(results[0]), rows))


if __name__ == "__main__":
    main()
