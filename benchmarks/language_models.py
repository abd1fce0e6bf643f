"""A language model's speed, size and perplexity at 8 and 4 bits, beside llama.cpp."""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import edgeling
from benchmarks import llama_cpp_peer
from benchmarks.method import command_line, publish, table
from benchmarks.peak import memory_speed

Engine = Callable[[Sequence[int], int], np.ndarray]
"""From tokens and the position of the first, to the logits of the next."""

PEERS = {"int8": "Q8_0", "int4": "Q4_0"}
PROMPT, NEW, WINDOW = 128, 64, 512
CONTEXT, LATE_ROUNDS = 2048, 3


def ours(path: Path, threads: int) -> Engine:
    model = edgeling.load(path, threads=threads)
    return lambda tokens, start: model(np.array([tokens], np.int64), np.array([start], np.int64))[0]


def speeds(engines: dict[Any, Engine], tokens: list[int], rounds: int) -> dict[Any, tuple[float, float]]:
    """Median tokens a second for the prompt and for the tokens after it. The engines take turns."""
    found: dict[Any, list[tuple[float, float]]] = {key: [] for key in engines}
    for _, (key, engine) in itertools.product(range(rounds + 1), engines.items()):
        time.sleep(0.1)
        start = time.perf_counter()
        engine(tokens[:PROMPT], 0)
        middle = time.perf_counter()
        for position in range(PROMPT, PROMPT + NEW):
            engine(tokens[position : position + 1], position)
        found[key].append((PROMPT / (middle - start), NEW / (time.perf_counter() - middle)))
    return {
        key: (statistics.median(run[0] for run in runs[1:]), statistics.median(run[1] for run in runs[1:]))
        for key, runs in found.items()
    }


def late_speeds(engines: dict[Any, Engine], tokens: list[int]) -> dict[Any, float]:
    """Median tokens a second once the cache holds 2,000. The engines take turns, on one text."""
    text = list(itertools.islice(itertools.cycle(tokens), CONTEXT))
    filled, step = 2000, (CONTEXT - 2000) // LATE_ROUNDS
    for engine, start in itertools.product(engines.values(), range(0, filled, 250)):
        engine(text[start : start + 250], start)
    found: dict[Any, list[float]] = {key: [] for key in engines}
    for first, (key, engine) in itertools.product(range(filled, CONTEXT, step), engines.items()):
        time.sleep(0.1)
        start = time.perf_counter()
        for position in range(first, first + step):
            engine(text[position : position + 1], position)
        found[key].append(step / (time.perf_counter() - start))
    return {key: statistics.median(runs) for key, runs in found.items()}


def score(engine: Engine, windows: list[list[int]], expected: list[torch.Tensor]) -> tuple[float, float]:
    """The perplexity, token by token through the cache, and the mean KL divergence from float."""
    losses, divergences = [], []
    for window, exact in zip(windows, expected, strict=True):
        for position, (token, following) in enumerate(itertools.pairwise(window)):
            predicted = torch.from_numpy(engine([token], position)).log_softmax(-1)
            losses.append(-predicted[following].item())
            divergences.append((exact[position].exp() @ (exact[position] - predicted)).item())
    return float(np.exp(np.mean(losses))), float(np.mean(divergences))


def quality(model: Any, engines: dict[str, Engine], windows: list[list[int]]) -> dict[str, tuple[float, float]]:
    expected = [model(torch.tensor([window])).logits[0].log_softmax(-1) for window in windows]
    losses = [-exact[range(len(window) - 1), window[1:]] for exact, window in zip(expected, windows, strict=True)]
    results = {"float": (torch.cat(losses).mean().exp().item(), 0.0)}
    return results | {name: score(engine, windows, expected) for name, engine in engines.items()}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, action="append", default=[], help="for perplexity; may be repeated")
    parser.add_argument("--tokens", type=int, default=2048, help="how many of each text's first tokens are scored")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9, help="0 leaves speed out")
    parser.add_argument("--reuse", action="store_true", help="keep the .pte files of an earlier run")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    folder = options.cache / options.model.replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    paths = llama_cpp_peer.convert(model, tokenizer, folder)
    engines: dict[tuple[str, bool], Engine] = {}
    for recipe, peer in PEERS.items():
        paths[recipe] = folder / f"{recipe}.pte"
        if not (options.reuse and paths[recipe].exists()):
            edgeling.language.export(f"hf:{options.model}", quantize=recipe).save(paths[recipe])
        engines[recipe, False] = ours(paths[recipe], options.threads)
        for flash in (False, True):
            engines[peer, flash] = llama_cpp_peer.Engine(paths[peer], options.threads, CONTEXT, flash)

    tokens = tokenizer(Path(__file__).with_name("sentences.txt").read_text()).input_ids[: PROMPT + NEW]
    exact = model(torch.tensor([tokens[:PROMPT]])).logits[0, -1].numpy()
    for key, engine in engines.items():
        if np.corrcoef(exact, engine(tokens[:PROMPT], 0))[0, 1] < 0.9:
            raise SystemExit(f"{key} does not compute this model")

    results: dict[str, Any] = {"bytes": {name: path.stat().st_size for name, path in paths.items()}}
    markdown = ""
    if options.rounds:
        timed, late, rows = speeds(engines, tokens, options.rounds), late_speeds(engines, tokens), []
        for recipe, peer in PEERS.items():
            own, size = (*timed[recipe, False], late[recipe, False]), results["bytes"][recipe]
            best = (*map(max, timed[peer, False], timed[peer, True]), max(late[peer, False], late[peer, True]))
            limit = max(memory_speed(options.threads, size) for _ in range(8))
            results[recipe] = {"tokens_per_second": own, "peer": best, "memory_bytes_per_second": limit}
            sizes = f"{size / 1e6:.1f} / {results['bytes'][peer] / 1e6:.1f}"
            pairs = [f"{a:.0f} / {b:.0f} = {a / b:.2f}" for a, b in zip(own, best, strict=True)]
            rows.append([f"{recipe} / {peer}", sizes, *pairs, f"{own[1] * size / limit:.0%} of {limit / 1e9:.0f} GB/s"])
        markdown += (
            table(["Weights", "MB", "Prefill, tokens/s", "Decode, tokens/s", "After 2,000", "Memory speed"], rows)
            + "\n"
        )
    for path in options.text:
        text = tokenizer(" ".join(path.read_text(errors="replace").split())[: 16 * options.tokens]).input_ids
        windows = [text[start : start + WINDOW] for start in range(0, min(len(text), options.tokens), WINDOW)]
        scores = quality(model, {name: engine for (name, flash), engine in engines.items() if not flash}, windows)
        results[path.name] = scores
        rows = [[name, f"{perplexity:.3f}", f"{kl:.4f}"] for name, (perplexity, kl) in scores.items()]
        markdown += table([path.name, "Perplexity", "KL divergence"], rows) + "\n"
    publish(options.output, "language_models", results, markdown)


if __name__ == "__main__":
    main()
