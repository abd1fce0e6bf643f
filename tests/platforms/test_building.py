"""That `make` and `pip install` can start on other systems."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from compiling import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
MAKEFILE = (ROOT / "Makefile").read_text("utf-8")
# A Mac has these before any environment is made.
SYSTEM_COMMANDS = {"env", "mkdir", "mv", "rm", "set"}


def test_no_recipe_starts_with_a_bare_tool_of_the_environment():
    """Apple's make 3.81 looks such a command up in the PATH that it was started with, and not in the exported one."""
    if not shutil.which("make"):
        pytest.skip("needs make")
    targets = re.search(r"^\.PHONY: (.*)", MAKEFILE, re.MULTILINE)[1].split()
    command = ["make", "--dry-run", "--no-print-directory", "VENV=an/environment", *targets]
    outside_make = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    recipes = subprocess.check_output(command, cwd=ROOT, env=outside_make, text=True).replace("\\\n", " ").splitlines()
    assert any("cmake --build" in recipe for recipe in recipes)
    # A recipe that starts by setting a variable goes to the shell, which has the exported PATH.
    first_words = {recipe.split()[0] for recipe in recipes if not recipe.startswith("make: ")}
    assert {word for word in first_words if "/" not in word and "=" not in word} <= SYSTEM_COMMANDS


def test_the_oldest_torch_that_is_admitted_is_the_one_that_is_tested():
    tested = re.search(r"^OLDEST_TORCH := (\d+\.\d+)\.0$", MAKEFILE, re.MULTILINE)[1]
    assert any(dependency.startswith(f"torch>={tested},") for dependency in PROJECT["dependencies"])


def test_the_extra_for_transformers_brings_the_backbone_of_detr():
    """The README exports DETR with that extra alone. The tests' own environment has timm anyway, and would not tell."""
    assert any(requirement.startswith("timm") for requirement in PROJECT["optional-dependencies"]["transformers"])


@pytest.mark.full
@pytest.mark.parametrize("system", ["aarch64-apple-darwin", "aarch64-manylinux_2_36", "x86_64-pc-windows-msvc"])
def test_every_extra_resolves(system):
    """With uv, since pip reads markers for the machine that it runs on."""
    pytest.importorskip("uv")
    # Two packages have only sources: one in plain Python that ExecuTorch needs, and a peer of the benchmarks.
    wheels = ["--only-binary=:all:", "--no-binary=antlr4-python3-runtime", "--no-binary=llama-cpp-python"]
    machine = [f"--python-platform={system}", "--python-version=3.11"]
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--all-extras", *wheels, *machine]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    resolved = set(re.findall(r"^([\w-]+)==", done.stdout, re.MULTILINE))
    assert {"torch", "pytest", "ziglang"} <= resolved
    assert ("onnxruntime-qnn" in resolved, "mlx" in resolved) == ("linux" in system, "windows" not in system)
