"""A random Llama in ExecuTorch's 8da4w, once converted, beside ExecuTorch's runtime and our own export in int4."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import edgeling
from benchmarks.conversion import isolated
from benchmarks.method import command_line, interleave, medians, publish, ratio, sqnr, table

STOCK, CONVERTED, OWN = "executorch", "converted", "own"
VOCABULARY, CONTEXT, HEAD_SIZE = 8000, 256, 64
PROMPT = 64
STOCK_FLAGS = (
    "-kv --use_sdpa_with_kv_cache -X --xnnpack-extended-ops -qmode 8da4w --group_size 32 -E 4,32 -d fp32 "
    f"--max_seq_length {2 * PROMPT} --max_context_length {CONTEXT}"
)

Step = Callable[[torch.Tensor, torch.Tensor], Any]
"""From tokens and the position of the first to the logits after the last."""


def write_files(folder: Path, dim: int, layers: int) -> None:
    from executorch.examples.models.llama.export_llama_lib import build_args_parser, export_llama
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs

    sizes = {"dim": dim, "n_layers": layers, "n_heads": dim // HEAD_SIZE, "vocab_size": VOCABULARY, "multiple_of": 256}
    params, checkpoint = folder / "params.json", folder / "weights.pt"
    params.write_text(json.dumps(sizes))
    torch.manual_seed(0)
    torch.save(construct_transformer(ModelArgs(**sizes)).state_dict(), checkpoint)
    own = edgeling.language.export("llama", checkpoint=checkpoint, params=params, quantize="int4", max_context=CONTEXT)
    own.save(folder / f"{OWN}.pte")
    paths = ["-c", str(checkpoint), "-p", str(params), "-n", str(folder / f"{STOCK}.pte")]
    export_llama(build_args_parser().parse_args([*paths, *STOCK_FLAGS.split()]))


def load(folder: Path, threads: int) -> dict[str, Step]:
    import executorch.kernels.quantized  # noqa: F401  These two register the kernels that a Llama needs.
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
    from executorch.extension.pybindings import portable_lib

    portable_lib._unsafe_reset_threadpool(threads)
    stock = portable_lib._load_for_executorch(str(folder / f"{STOCK}.pte"))
    converted, own = (edgeling.load(folder / f"{name}.pte", threads=threads) for name in (CONVERTED, OWN))
    return {
        STOCK: lambda tokens, start: stock.forward([tokens, start])[0],
        CONVERTED: lambda tokens, start: converted(tokens, {"input_pos": start}),
        OWN: own,
    }


def measure(steps: dict[str, Step], start: int, count: int, threads: int, rounds: int) -> list[str]:
    call = torch.randint(VOCABULARY, (1, count)), torch.tensor([start])
    runs = {name: functools.partial(step, *call) for name, step in steps.items()}
    agreement = sqnr(runs[STOCK]().numpy(), runs[CONVERTED]().numpy())
    times = interleave(runs, rounds, calls=3, pause=0.06 if threads > 1 else 0)
    return [
        f"{count} from position {start}",
        f"{agreement:.0f}",
        *(f"{seconds * 1e3:.2f}" for seconds in medians(times).values()),
        str(ratio(times[STOCK], times[CONVERTED])),
        str(ratio(times[CONVERTED], times[OWN])),
    ]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--dim", type=int, default=1024, help="the model's width")
    parser.add_argument("--layers", type=int, default=3, help="its depth")
    parser.add_argument("--threads", type=int, default=1, help="for each engine")
    parser.add_argument("--rounds", type=int, default=21, help="turns of three timed calls for each engine")
    parser.add_argument("--reuse", action="store_true", help="do not convert ExecuTorch's file again")
    options = parser.parse_args()

    folder = options.cache / f"llama-{options.dim}x{options.layers}"
    folder.mkdir(parents=True, exist_ok=True)
    write = functools.partial(write_files, folder, options.dim, options.layers)
    if not (folder / f"{STOCK}.pte").exists() and (failure := isolated(write, folder / "export.log")):
        raise SystemExit(f"cannot export the model: {failure}")
    if not (options.reuse and (folder / f"{CONVERTED}.pte").exists()):
        edgeling.export(edgeling.from_executorch(folder / f"{STOCK}.pte")).save(folder / f"{CONVERTED}.pte")

    steps = load(folder, options.threads)
    torch.manual_seed(0)
    # The prompt comes first, since it fills the caches that the single token reads.
    rows = [measure(steps, *call, options.threads, options.rounds) for call in ((0, PROMPT), (PROMPT, 1))]
    header = ["Tokens", "dB against ExecuTorch", "ExecuTorch, ms", "Converted, ms", "Own export, ms"]
    header += ["Speed-up", "Time over own export"]
    results = [dict(zip(header, row, strict=True)) for row in rows]
    publish(options.output, "converted_llama", results, f"Threads: {options.threads}\n\n{table(header, rows)}")


if __name__ == "__main__":
    main()
