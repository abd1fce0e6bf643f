"""`export`, `run` and `inspect` on files with tasks, here and on devices."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from cli.commands import edgeling, refusal, text
from PIL import Image
from tasks import tiny

import edgeling as library

FACTORIES = """
from tasks.tiny import *

def undeclared():
    net = nn.Sequential(Lambda(lambda x: x.permute(0, 3, 1, 2) / 255), nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1))
    return net.eval(), (torch.zeros(1, 8, 8, 3, dtype=torch.uint8),)

def drifting_finish():
    *model, _ = image_classifier()
    return *model, tasks.ImageClassifier(finish=lambda x: x + (0.0 if torch.compiler.is_exporting() else 0.5))
"""
ASKED = {
    "image_classifier": ["a.png"],
    "detector": ["a.png", "a.png", "--threshold", "0.6"],
    "segmenter": ["a.png"],
    "text_classifier": ["--text", 'red "fish"\n' * 9, "--text", "", "--pair", "blue", "--truncate"],
    "token_classifier": ["--text", "🐟 zoë smith and paris"],
    "embedder": ["a.txt", "--text=--reset"],
    "transcriber": ["a.wav"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(tiny.painted()).save("a.png")
    soundfile.write("a.wav", np.stack([tiny.speak("ab ba abba baab bab", 16_000)] * 2, 1), 16_000)
    (tmp_path / "a.txt").write_bytes("\ufeffred fish\r\n\r\nblue\r\n".encode())
    (tmp_path / "models.py").write_text(FACTORIES)
    return tmp_path


def results(file, *arguments):
    return edgeling("run", file, *arguments)["results"]


def test_json_has_each_tasks_keys(files):
    found = {name: results(files(name), *arguments)[0] for name, arguments in ASKED.items()}
    assert all(entry["inputs"] and entry["outputs"] and "classes" in entry for entry in found.values())
    assert set(found["image_classifier"]["classes"][0][0]) == {"class", "label", "score", "probability"}
    assert found["detector"]["detections"][0] == {"label": "red", "index": 0, "score": 1, "box": [4, 2, 20, 10]}
    assert set(found["segmenter"]["segments"][0]) == {"label", "index", "share"}
    assert found["text_classifier"]["classes"][0][0]["label"] == "red"
    assert [each["text"] for each in found["token_classifier"]["entities"]] == ["zoë smith", "paris"]
    np.testing.assert_allclose(
        found["embedder"]["embedding"], np.float32([0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]) / 5**0.5, 1e-6
    )
    said = found["transcriber"]
    assert (said["text"], said["language"], set(said["segments"][0])) == (
        "ab ba abba baab bab",
        None,
        {"text", "start", "end"},
    )


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    return list(map(rounded, value)) if isinstance(value, list) else pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("name", ASKED)
def test_a_device_gives_the_same_answers(files, emulator, name):
    assert results(files(name), *ASKED[name], "--device", emulator.name) == rounded(results(files(name), *ASKED[name]))


def test_a_device_names_the_input_that_it_refuses(files, emulator):
    error = refusal("run", files("embedder"), "--text", "red", "--text", "blue " * 11, "--device", emulator.name)
    assert error.startswith("'blue blue") and "has 13 tokens" in error


def test_the_runner_takes_a_text_or_a_frame_by_hand(files, runner):
    tiny.painted().tofile("a.raw")
    for arguments, wanted in [
        ([files("detector"), "--image", "a.raw:[24,40,3]"], "1.000  red (0) at 4, 2 to 20, 10"),
        ([files("token_classifier"), "--text", "zoë smith"], "PER: zoë smith"),
        ([files("detector"), "--text", "red"], "the file finds objects in an image"),
        ([files("detector"), "--image", "a.raw:[24,41,3]"], "do not fit its shape"),
        ([files("transcriber"), "--audio", "a.raw:[720]"], "needs its rate"),
    ]:
        done = subprocess.run([runner, *arguments], capture_output=True, text=True)
        assert wanted in done.stdout + done.stderr


def test_drawing_marks_the_boxes_and_the_segments(files):
    large = np.kron(tiny.painted(48), np.ones((10, 10, 1), np.uint8))
    Image.fromarray(large).save("b.png")
    assert "Wrote out.png" in text("run", files("detector"), "b.png", "--draw", "out.png")
    changed = (np.asarray(Image.open("out.png")) != large).any(2)
    assert changed[219, 240:360].all() and not changed[130:210, 250:350].any()
    edgeling("run", files("segmenter"), "a.png", "b.png", "--draw", "out.jpg")
    assert [Image.open(f"out.{n}.jpg").size for n in range(2)] == [(40, 24), (480, 240)]


def test_saved_outputs_have_the_embeddings_and_the_masks(files):
    edgeling("run", files("embedder"), "--text", "red", "--text", "blue fish", "-o", "out.npz")
    assert np.load("out.npz")["embedding"].shape == (2, 12)
    edgeling("run", files("segmenter"), "a.png", "-o", "out.npz")
    assert np.load("out.npz")["mask"].shape == (1, 24, 40)


def test_arrays_still_go_straight_to_the_model(files):
    np.savez("a.npz", input_ids=[[4, 4, 5]], attention_mask=[[1, 1, 1]])
    assert results(files("text_classifier"), "a.npz")[0]["outputs"][0]["first_values"] == [2, 1]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("detector", ["--text", "a cat"], "finds objects in an image, but was given a text"),
        ("detector", ["a.wav"], "but was given a sound, a.wav"),
        ("detector", [], "was given nothing. Name a photo."),
        ("detector", ["a.png", "--draw", "a.png"], "would be lost"),
        ("detector", ["a.png", "--draw", "out.pdf"], "End its name in .png"),
        ("image_classifier", ["a.png", "--draw", "out.png"], "--draw does not apply"),
        ("embedder", ["a.png"], "embeds a text, but was given an image"),
        ("embedder", ["a sentence"], "The model embeds a text"),
        ("embedder", ["--text", "red " * 11], "Shorten it, or ask to truncate it"),
        ("embedder", ["--text", "red", "--threshold", "0"], "--threshold does not apply"),
        ("transcriber", ["a.png"], "transcribes a sound, but was given an image"),
    ],
)
def test_an_input_of_the_wrong_kind_names_what_the_file_takes(files, name, arguments, cause):
    assert cause in refusal("run", files(name), *arguments)


def test_a_file_without_a_task_names_its_tensors():
    library.export(torch.nn.ReLU().eval(), (torch.ones(1, 5),)).save("plain.pte")
    for arguments in (["--text", "red"], ["a.wav"], ["a.txt"]):
        error = refusal("run", "plain.pte", *arguments)
        assert "no task" in error and "input float32 [1, 5]" in error


@pytest.mark.parametrize(
    ("name", "sample"),
    [("image_classifier", "a.png"), ("detector", "a.png"), ("embedder", "a.txt"), ("transcriber", "a.wav")],
)
def test_a_factory_declares_its_task_and_is_calibrated_and_checked_on_its_inputs(name, sample):
    options = ["--quantize", "int8", "--calibration", ".", "--bundle"]
    done = edgeling("export", f"models.py:{name}", "-o", "m.pte", *options, "--check-input", sample)
    assert done["check"]["passed"] and done["task"] == edgeling("inspect", "m.pte")["task"] is not None
    assert edgeling("verify", "m.bpte")["passed"] and edgeling("bench", "m.pte", sample, "--runs", 1)["median_ms"] > 0


def test_the_example_of_the_walkthrough():
    edgeling("export", f"{Path(__file__).parents[2]}/examples/own_task.py:segmenter", "-o", "m.pte")
    Image.new("RGB", (50, 30), (200, 120, 65)).save("b.png")
    assert results("m.pte", "b.png")[0]["segments"] == [{"label": "wood", "index": 2, "share": 1}]


def test_the_check_covers_the_finish():
    failures = edgeling("export", "models.py:drifting_finish", "-o", "m.pte", "--check", code=1)["check"]["failures"]
    assert failures[0].startswith("the task's finish")


def test_bytes_with_the_channels_last_take_a_photo_without_a_task():
    edgeling("export", "models.py:undeclared", "-o", "m.pte", "--quantize", "int8", "--calibration", ".", "--check")
    assert results("m.pte", "a.png")[0]["outputs"][0]["shape"] == [1, 8, 1, 1]
