from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from cli.commands import edgeling as command
from language.scripted import thinking_model
from language.tiny import save_meta, save_tokenizer, save_transformers

import edgeling


@dataclass(frozen=True)
class Exported:
    file: Path
    report: dict
    folder: Path
    reference: Any
    tokenizer: Any


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """Its context of 300 tokens takes two calls to fill."""
    folder = tmp_path_factory.mktemp("a llama")
    reference, tokenizer = save_transformers(folder), save_tokenizer(folder)
    options = ["--max-context", 300, "--check", "--bundle", "--record"]
    report = command("export", f"hf:{folder}", "-o", folder / "lm.pte", *options)
    return Exported(folder / "lm.pte", report, folder, reference, tokenizer)


@pytest.fixture(scope="session")
def model(llama):
    with edgeling.language.load(llama.file) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """From Meta's layout, with no tokenizer and a context of 48 tokens."""
    folder = tmp_path_factory.mktemp("meta")
    options = [word for name, path in save_meta(folder).items() for word in (f"--{name}", path)]
    command("export", "llama", *options, "--max-context", 48, "-o", folder / "lm.pte")
    return folder / "lm.pte"


@pytest.fixture(scope="session")
def thinker(tmp_path_factory):
    """A file in the style of Qwen3, whose tokenizer and chat template are both compiled."""
    (path := tmp_path_factory.mktemp("thinker") / "lm.pte").write_bytes(thinking_model())
    return path
