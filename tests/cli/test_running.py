"""The commands that take a file: run, eval, bench and inspect."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from cli.commands import edgeling, paint, refusal, text

X, Y = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)


@pytest.mark.parametrize("form", ["npy", "named", "unnamed"])
def test_run_takes_arrays_and_saves_outputs_by_name(pair, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X), np.save("y.npy", np.asfortranarray(Y))
    np.savez("named.npz", y=Y, x=X), np.savez("unnamed.npz", X, Y)
    edgeling("run", pair, *(["x.npy", "y.npy"] if form == "npy" else [f"{form}.npz"]), "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["file"], X - Y)


def test_run_joins_the_outputs_of_several_images(colours, tmp_path):
    photos = [paint(tmp_path / f"{name}.png", name) for name in ("blue", "red")]
    results = edgeling("run", colours, *photos, "-o", tmp_path / "out.npz")["results"]
    assert [result["classes"][0][0]["class"] for result in results] == [2, 0]
    assert np.load(tmp_path / "out.npz")["output_0"].argmax(1).tolist() == [2, 0]


def test_run_names_the_file_that_does_not_fit(pair, tmp_path):
    np.savez(tmp_path / "wide.npz", x=X.astype(np.float64), y=Y)
    np.savez(tmp_path / "keys.npz", x=X, z=Y)
    np.save(tmp_path / "one.npy", X)
    (tmp_path / "text.npz").write_text("1 2 3")
    np.savez(tmp_path / "words.npz", x=X, y=np.array(["a"]))
    (tmp_path / "header.npy").write_bytes((tmp_path / "one.npy").read_bytes().replace(b"'descr'", b"('descr"))
    paint(tmp_path / "photo.png", "red")
    causes = {
        "words.npz": "not numbers",
        "header.npy": "damaged",
        "wide.npz": "float64",
        "keys.npz": "x, y",
        "one.npy": "takes 2",
        "text.npz": "damaged",
        "no.npy": "No such",
    }
    for name, cause in causes.items():
        message = refusal("run", pair, tmp_path / name)
        assert name in message and cause in message
    assert ".npy" in refusal("run", pair, tmp_path / "photo.png")


def test_run_without_an_input_says_so(colours, tmp_path):
    assert "no input" in refusal("run", colours, "-o", tmp_path / "out.npz")


def test_eval_labels_by_name_and_counts_what_it_cannot_read(colours, tmp_path):
    for name, colour in {
        "bleu é/1.PNG": "blue",
        "bleu é/2.jpg": "blue",
        "bleu é/3.png": "red",
        "n7/1.bmp": "red",
    }.items():
        paint(tmp_path / "val" / name, colour)
    paint(tmp_path / "val" / "red" / "1.png", "red")
    (tmp_path / "val" / "bleu é" / "0.jpg").write_text("not an image")
    (tmp_path / "val" / "bleu é" / "Thumbs.db").touch()
    (tmp_path / "classes.txt").write_text("\ufeffred\r\ngreen\r\n\r\nbleu é\r\nn3\r\nn4\r\nn5\r\nn6\r\nn7\r\n")
    command = ("eval", colours, tmp_path / "val", "--classes", tmp_path / "classes.txt")
    report = edgeling(*command)
    assert (report["images"], report["top1"], report["top5"]) == (5, 60, 80)
    assert report["unreadable"] == [str(tmp_path / "val" / "bleu é" / "0.jpg")]
    assert "top-1 100.00%  top-5 100.00%  on 2 images" in text(*command, "--limit", 2)
    assert "--classes" in refusal(*command[:3])


def test_bench_reports_both_engines_on_the_smallest_batch(pair, models):
    report = edgeling("bench", pair, "--runs", 7, "--threads", 1, "--against-pytorch", f"{models}:pair")
    assert (report["runs"], report["pytorch"]["runs"], report["threads"]) == (7, 7, 1)
    assert report["inputs"] == {"x": [1, 4], "y": [1, 4]}
    assert report["speedup"] == pytest.approx(report["pytorch"]["median_ms"] / report["median_ms"])
    assert "does not take the file's inputs" in refusal("bench", pair, "--against-pytorch", f"{models}:colours")


def test_inspect_shows_bounds_operators_and_memory(pair):
    (method,) = edgeling("inspect", pair)["methods"]
    assert [value["name"] for value in method["inputs"] + method["outputs"]] == ["x", "y", "file", "rows"]
    assert any("sum" in name for name in method["operators"]) and method["arena_bytes"] >= 3 * 6 * 4 * 4
    assert "..6, 4]" in text("inspect", pair)


@pytest.mark.parametrize("command", ["inspect", "run", "bench"])
def test_a_damaged_file_is_refused(colours, tmp_path, command):
    data = bytearray(colours.read_bytes())
    data[-100] ^= 1
    (tmp_path / "m.pte").write_bytes(data)
    assert "damaged" in refusal(command, tmp_path / "m.pte")


def test_running_a_photo_does_not_import_torch(colours, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "edgeling", "run", colours, paint(tmp_path / "a.png", "green")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "(1)" in done.stdout.splitlines()[1]
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_the_packages_that_a_bare_install_is_told_to_add_are_enough(colours, tmp_path):
    """After `pip install --no-deps .` and NumPy, as on a device."""
    modules = {"beautifulsoup4": "bs4", "pillow": "PIL"}
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    absent = {re.match(r"\w+", requirement)[0] for requirement in project["dependencies"]} - {"numpy"}

    def run_without(packages):
        hidden = dict.fromkeys(modules.get(package, package) for package in packages)
        code = f"import sys; sys.modules.update({hidden}); from edgeling.cli import main; main()"
        command = [sys.executable, "-c", code, "run", colours, paint(tmp_path / "a.png", "green")]
        return subprocess.run(command, capture_output=True, text=True)

    advised = run_without(absent).stderr.partition("Run: pip install")[2].split()
    done = run_without(absent - {*advised, "rich"})  # typer brings rich.
    assert done.returncode == 0, done.stderr


def test_the_runtimes_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert text("--version") == f"edgeling {project['version']}\n"
