import subprocess
from pathlib import Path

import numpy as np
import pytest
from native.test_c_interface import ROOT, build
from tasks import tiny

from edgeling import tasks


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()


@pytest.mark.parametrize("name", ["detect", "embed"])
def test_an_example_is_short(name):
    assert len((ROOT / f"examples/c/{name}.c").read_text().splitlines()) < 40


def test_the_example_prints_a_frames_detections(files, tmp_path):
    tiny.painted().tofile(tmp_path / "a.rgb")
    program = build(ROOT / "examples/c/detect.c", tmp_path)
    assert run(program, files("detector"), tmp_path / "a.rgb", "40", "24") == [
        "red 1.000 at 4 2 20 10",
        "blue 0.800 at 24 12 36 22",
    ]
    (refusal,) = run(program, ROOT / "tests/devtools/float_conv.pte", tmp_path / "a.rgb", "40", "24")
    assert "the file has no task" in refusal


def test_the_example_embeds_a_sentence(files, tmp_path):
    program = build(ROOT / "examples/c/embed.c", tmp_path)
    printed = np.float32(run(program, files("embedder"), "zoë and fishes"))
    np.testing.assert_allclose(printed, tasks.load(files("embedder"))("zoë and fishes"), atol=1e-6)
    assert "UTF-8" in run(program, files("embedder"), b"zo\xeb")[0]


def test_a_cameras_planes_and_an_apps_mistakes(files, tmp_path):
    lines = run(build(Path(__file__).with_name("camera_app.c"), tmp_path), files("detector"))
    assert lines[:4] == ["red 4 2 21 13", "red 4 2 21 13", "0 allocations", "red 0 4 11 21"]
    causes = [
        "0: the image's row_stride is 20",
        "0: the image's pixels are NULL",
        "0: the file finds objects",
        "the file finds objects in an image, but this function embeds a text",
        "0 blocks",
    ]
    assert [line[: len(cause)] for line, cause in zip(lines[4:], causes, strict=True)] == causes
