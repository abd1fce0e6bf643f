import argparse
import os

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from edgeling import ExportError
from edgeling.models.sources import Options, load_source

FACTORY = """
import torch
from timm.models import FastVit

def net():
    model = FastVit(layers=(1, 1), embed_dims=(8, 16), mlp_ratios=(2, 2), num_classes=5)
    return model.eval(), (torch.randn(1, 3, 32, 32),)
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "net.py").write_text(FACTORY)
    return f"{tmp_path}/net.py:net"


@pytest.fixture
def trained(model):
    source = load_source(model, Options())
    for parameter in source.model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return source


def assert_same(loaded, trained):
    torch.testing.assert_close(loaded.model(*trained.args), trained.model(*trained.args), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "save",
    [
        save_file,
        torch.save,
        lambda state, path: torch.save({"state_dict": state, "epoch": 3, "args": argparse.Namespace(lr=0.1)}, path),
        lambda state, path: torch.save({f"module.{name}": value for name, value in state.items()}, path),
        lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    ],
    ids=["safetensors", "bare", "state_dict", "wrapped", "legacy"],
)
@pytest.mark.parametrize("name", ["weights.pth.tar", "weights.safetensors"])
def test_each_form_loads_under_any_name(save, name, model, trained, tmp_path):
    save(trained.model.state_dict(), tmp_path / name)
    assert_same(load_source(model, Options(weights=tmp_path / name)), trained)


@pytest.mark.parametrize(("saved_merged", "asked"), [(False, True), (True, True), (True, False)])
def test_a_checkpoint_may_be_from_before_or_after_reparameterization(saved_merged, asked, model, trained, tmp_path):
    torch.save((trained.reparameterized() if saved_merged else trained).model.state_dict(), tmp_path / "w.pt")
    loaded = load_source(model, Options(reparameterize=asked, weights=tmp_path / "w.pt"))
    assert list(loaded.model.state_dict()) == list(trained.reparameterized().model.state_dict())
    assert_same(loaded, trained)


def test_a_fine_tuned_head_sets_the_classes(tmp_path):
    tuned = timm.create_model("test_resnet", num_classes=7).eval()
    torch.save(tuned.state_dict(), tmp_path / "w.pt")
    loaded = load_source("timm:test_resnet", Options(weights=tmp_path / "w.pt"))
    assert torch.equal(loaded.model(*loaded.args), tuned(*loaded.args))
    assert loaded.classifier.preprocessing and not loaded.classifier.labels


def test_a_checkpoint_that_would_run_code_is_refused(model, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"state_dict": Trap()}, tmp_path / "w.pt")
    with pytest.raises(ExportError, match="could run code"):
        load_source(model, Options(weights=tmp_path / "w.pt"))
    assert not (tmp_path / "sprung").exists()


def without(state, name):
    return {key: value for key, value in state.items() if key != name}


def cut(save):
    return lambda state, path: (save(state, path), os.truncate(path, path.stat().st_size // 2))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda state, path: None, "cannot read the weights"),
        (lambda state, path: path.touch(), "not a checkpoint"),
        (lambda state, path: path.write_text("version https://git-lfs.github.com/spec/v1"), "not a checkpoint"),
        (cut(torch.save), "cut short"),
        (cut(save_file), "damaged safetensors"),
        (lambda state, path: torch.save(nn.ReLU(), path), "holds a torch.nn.modules.activation.ReLU"),
        (lambda state, path: torch.save([1], path), "no tensors by name"),
        (lambda state, path: torch.save(without(state, "head.fc.bias"), path), "it lacks head.fc.bias"),
        (lambda state, path: torch.save(state | {"extra": torch.ones(1)}, path), "the model lacks extra"),
        (lambda state, path: torch.save(state | {"head.fc.bias": torch.ones(2)}, path), r"as \[2\], not \[5\]"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(save, message, model, trained, tmp_path):
    save(trained.model.state_dict(), tmp_path / "w.pt")
    with pytest.raises(ExportError, match=message):
        load_source(model, Options(weights=tmp_path / "w.pt"))


def test_other_kinds_of_model_refuse_the_option(tmp_path):
    for model, options in (("hf:any/model", Options()), ("m.pt2", Options()), ("timm:resnet18", Options(False))):
        with pytest.raises(ExportError, match="Leave it out"):
            load_source(model, Options(options.pretrained, weights=tmp_path / "w.pt"))
