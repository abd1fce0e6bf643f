"""Language models of each version must keep generating. Run this file to write the one of a new version."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from harness import built
from language.scripted import THINKING
from language.tiny import meta_weights, save_meta, save_tokenizer

import edgeling
from edgeling.cli.streams import printable
from edgeling.models.language import meta

FOLDER = Path(__file__).with_name("golden")


def save_model(folder):
    """Its weights come from a formula, as a generator's numbers may change between releases."""
    shapes = {name: tensor.shape for name, tensor in meta_weights().items() if not name.startswith(("layers.1", "out"))}
    weights = {
        name: (torch.arange(shape.numel()).double() ** 2 + index).sin().view(shape).float()
        for index, (name, shape) in enumerate(shapes.items())
    }
    return save_meta(folder, weights, n_layers=1, tie_word_embeddings=True)


@pytest.mark.parametrize(
    ("version", "prompt"), [(1, '\n[user] "The é"\n[assistant]'), (2, "user\nThe é\nassistant\n")], ids=[1, 2]
)
def test_an_earlier_file_still_generates(version, prompt, tmp_path):
    with edgeling.language.load(FOLDER / f"version{version}.pte") as model:
        found = model.generate("The é", chat=True, max_tokens=None, ignore_eos=True)
        assert model.decode(found.prompt_tokens) == prompt
        assert (found.prompt_tokens[0], found.stop_reason, found.text) == (
            0,
            "context_full",
            model.decode(found.tokens),
        )
    reference, text = meta.load(*save_model(tmp_path).values(), 48), found.prompt_tokens + found.tokens
    ends = range(len(found.prompt_tokens), 48)
    assert found.tokens == [int(reference(torch.tensor([text[:end]]), torch.tensor([0])).argmax()) for end in ends]
    assert len(set(found.tokens)) > 5


def test_its_compiled_chat_template_is_still_read():
    file = FOLDER / "version2.pte"
    options = ["--chat", "--prompt", "é", "--thinking", "off", "--max-tokens", "8"]
    printed = subprocess.check_output([built("native/edgeling-run"), file, *options]).decode()
    with edgeling.language.load(file) as model:
        expected = model.generate("é", chat=True, variables={"enable_thinking": False}, max_tokens=8)
    assert printed.startswith(printable(expected.text) + "\nended ")
    assert f"prefill: {len(expected.prompt_tokens)} token(s)" in printed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        save_tokenizer(folder)
        Path(folder, "chat_template.jinja").write_text(THINKING)
        program = edgeling.language.export("llama", **save_model(Path(folder)), tokenizer=folder, max_context=48)
    program.save(FOLDER / f"version{sys.argv[1]}.pte")
