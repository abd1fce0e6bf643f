"""The time and peak memory of `edgeling export` and `edgeling generate`, each in a process of its own.

Without --model, a synthetic model of over 2 GB is exported, and checked against eager PyTorch.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.method import command_line, publish, table

SYNTHETIC = {"dim": 2048, "n_layers": 10, "n_heads": 16, "n_kv_heads": 4, "vocab_size": 32000}
SPARE_TOKENS = 16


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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file, params = Path(folder, "model.pte"), Path(folder, "params.json")
        params.write_text(json.dumps(SYNTHETIC))
        synthetic = ["llama", "--params", params, "--no-pretrained", "--max-context", 64, "--check"]
        recipe = ["--quantize", options.quantize] if options.quantize else []
        exported, cost = measure("export", *([options.model] if options.model else synthetic), *recipe, "-o", file)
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
