"""The time and peak memory of `edgeling export` and `edgeling generate`, each in a process of its own.

Without --model, a synthetic model is exported, whose weights take 2.3 GB in float32.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.method import command_line, publish, table

SYNTHETIC = {"dim": 2048, "n_layers": 10, "n_heads": 16, "n_kv_heads": 4, "vocab_size": 32000}
SYNTHETIC_CONFIG = {"hidden_size": 2048, "num_hidden_layers": 10, "intermediate_size": 5632, "vocab_size": 32000}
SYNTHETIC_CONFIG |= {"num_attention_heads": 16, "num_key_value_heads": 4}
SPARE_TOKENS = 16


def save_synthetic_repository(folder: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SYNTHETIC_CONFIG)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def synthetic_model(folder: Path, as_repository: bool) -> list[object]:
    """The arguments that name it."""
    if not as_repository:
        (folder / "params.json").write_text(json.dumps(SYNTHETIC))
        return ["llama", "--params", folder / "params.json", "--no-pretrained", "--max-context", 64]
    # In another process, since a command's peak would count the memory of the process that starts it.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(save_synthetic_repository, folder).result()
    return [f"hf:{folder}", "--max-context", 64]


def measure(*arguments: object) -> tuple[dict[str, Any], dict[str, float]]:
    """The command's result, and what it cost."""
    command = [sys.executable, "-m", "edgeling", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"edgeling {arguments[0]} failed: {result}")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return result, {"CPU s": usage.ru_utime + usage.ru_stime, "Peak MB": peak}


def main() -> None:
    parser = command_line(__doc__, cache=False)
    parser.add_argument("--model", help="as hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--quantize", help="int8 or int4")
    parser.add_argument("--repository", action="store_true", help="make the synthetic model an hf: folder in bfloat16")
    parser.add_argument("--check", action="store_true", help="as in `edgeling export`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.pte")
        model = [options.model] if options.model else synthetic_model(Path(folder), options.repository)
        recipe = ["--quantize", options.quantize] if options.quantize else []
        exported, cost = measure("export", *model, *recipe, *["--check"] * options.check, "-o", file)
        results = {"export": cost}
        facts = measure("inspect", file)[0]["language_model"]
        prompt = ["--prompt", "Hello", *["--chat"] * facts["chat_template"]] if facts["tokenizer"] else ["--tokens", 1]
        results["generate, 16 tokens"] = measure("generate", file, *prompt, "--max-tokens", SPARE_TOKENS)[1]
        filling = ",".join(str(100 + index % 100) for index in range(facts["context"] - SPARE_TOKENS))
        results["generate, to a full context"] = measure("generate", file, "--tokens", filling, "--ignore-eos")[1]
    sizes = f"The file has {exported['bytes'] / 1e6:.1f} MB, and the context {facts['context']} tokens."
    rows = [[name, *(f"{value:.1f}" for value in cost.values())] for name, cost in results.items()]
    text = f"{sizes}\n\n{table(['Command', *cost], rows)}"
    publish(options.output, "language_footprint", {"exported": exported, **results}, text)


if __name__ == "__main__":
    main()
