import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "backend"


@pytest.fixture(scope="session")
def build_plugin(tmp_path_factory):
    def build(source):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        path = tmp_path_factory.mktemp("plugin") / f"lib{source.stem}.so"
        flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "native" / "include"]
        subprocess.run(["cc", *flags, source, "-lm", "-o", path], check=True)
        return path

    return build


@pytest.fixture(scope="session")
def plugin(build_plugin):
    return build_plugin(EXAMPLE / "pointwise.c")


@pytest.fixture(scope="session")
def example():
    return runpy.run_path(str(EXAMPLE / "pointwise.py"))


@pytest.fixture
def backend(example):
    return example["Pointwise"]()
