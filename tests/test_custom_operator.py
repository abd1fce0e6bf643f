import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import edgeling

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "custom_operator"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("plugin") / "libsoft_clip.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "native" / "include"]
    subprocess.run(["cc", *flags, EXAMPLE / "soft_clip.c", "-lm", "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE / "soft_clip.py"))


def test_the_example_runs(example, plugin, capsys):
    example["main"](str(plugin))
    assert "matches" in capsys.readouterr().out


def test_a_missing_or_unfit_kernel_is_refused_at_load(example, plugin):
    module, x = example["Clipped"]().double().eval(), torch.ones(1, 8).double()
    data = edgeling.export(module, x, custom_operators=["my_ops::soft_clip"]).buffer
    for plugins, message in (
        ([], "plug-in.*my_ops::soft_clip"),
        ([plugin], "expected a float32 tensor"),
        ([EXAMPLE / "soft_clip.c"], "cannot load the plug-in"),
    ):
        with pytest.raises(edgeling.ProgramError, match=message):
            edgeling.load(data, plugins=plugins)
