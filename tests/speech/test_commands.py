"""Whisper's file by `run` and `eval`, on a device, and from C."""

import subprocess
from pathlib import Path

import pytest
import soundfile
from cli.commands import edgeling, refusal, text
from native.test_c_interface import build
from speech import tiny

from edgeling import tasks
from edgeling.devtools.subtitles import joined_words, write_subtitles
from edgeling.tasks import Spoken


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", tiny.sound(2.5), tiny.RATE, "FLOAT")


def test_run_gives_the_tasks_answer(whisper):
    said = tasks.load(whisper)("a.wav", language="de", translate=True)
    (entry,) = edgeling("run", whisper, "a.wav", "--language", "de", "--translate")["results"]
    assert (entry["text"], entry["language"]) == (said.text, "de")
    assert entry["segments"] == [vars(each) for each in said.segments]
    assert "language: de\n  00:00:00." in text("run", whisper, "a.wav", "--language", "de")
    assert "knows no language 'xx'" in refusal("run", whisper, "a.wav", "--language", "xx")
    assert "--subtitles" in refusal("run", whisper, "a.wav", "-o", "a.npz")


def test_run_writes_subtitles_for_each_sound(whisper):
    entries = edgeling("run", whisper, "a.wav", "a.wav", "--subtitles", "out.SRT")["results"]
    assert [entry["subtitles"] for entry in entries] == ["out.0.SRT", "out.1.SRT"]
    assert Path("out.1.SRT").read_bytes().count(b" --> ") == len(entries[1]["segments"]) > 1
    assert ".srt or .vtt" in refusal("run", whisper, "a.wav", "--subtitles", "a.txt")


def test_subtitles_keep_text_as_text():
    cues = [Spoken("<b> & é\n\n1 --> 2", 0.02, 59.9996), Spoken("later", 3723.45, 3724)]
    write_subtitles(cues, Path("a.srt"))
    write_subtitles(cues, Path("a.vtt"))
    assert Path("a.srt").read_bytes().decode() == (
        "1\n00:00:00,020 --> 00:01:00,000\n<b> & é 1 -- > 2\n\n2\n01:02:03,450 --> 01:02:04,000\nlater\n\n"
    )
    assert Path("a.vtt").read_bytes().decode() == (
        "WEBVTT\n\n00:00:00.020 --> 00:01:00.000\n&lt;b&gt; &amp; é 1 --&gt; 2\n\n"
        "01:02:03.450 --> 01:02:04.000\nlater\n\n"
    )


def test_single_words_are_joined_up_to_a_pause_or_two_lines():
    words = [Spoken("a", 0, 1), Spoken("b", 1.2, 2), Spoken("c" * 50, 3, 4), Spoken("d" * 50, 4, 5)]
    assert joined_words(words) == [Spoken("a b", 0, 2), *words[2:]]


def test_a_ctc_model_has_subtitles_but_no_language():
    ctc = Path(__file__).parents[1] / "tasks/golden/1/transcriber.pte"
    edgeling("run", ctc, "a.wav", "--subtitles", "a.vtt")
    assert Path("a.vtt").read_text().startswith("WEBVTT\n\n")
    assert "by CTC, so --language does not apply" in refusal("run", ctc, "a.wav", "--language", "en")


def test_eval_gives_the_word_error_rate(whisper):
    Path("a.txt").write_text(tasks.load(whisper)("a.wav").text, encoding="utf-8")
    assert edgeling("eval", whisper, ".")["wer"] == 0
    Path("a.txt").write_text("something else")
    assert edgeling("eval", whisper, ".")["wer"] >= 100


@pytest.mark.full
def test_a_device_gives_the_same_transcript(whisper, emulator):
    for options in ([], ["--language", "Haitian Creole", "--translate"]):
        (here,), (there,) = (
            edgeling("run", whisper, "a.wav", *options, "--device", device)["results"]
            for device in ("local", emulator.name)
        )
        assert there == here | {"segments": [pytest.approx(each) for each in here["segments"]]}


def test_c_gives_the_same_transcript(whisper, tmp_path):
    tiny.sound(2.5).tofile("a.raw")
    program = build(Path(__file__).parents[2] / "examples/c/transcribe.c", tmp_path)
    for language in ([], ["de"]):
        said = tasks.load(whisper)("a.wav", language=next(iter(language), None))
        lines = [f"{each.start:.2f} {each.end:.2f} {each.text}\n" for each in said.segments]
        assert subprocess.check_output([program, whisper, "a.raw", *language]).decode() == "".join(
            [f"language: {said.language}\n", *lines]
        )
    refused = subprocess.run([program, whisper, "a.raw", "xx"], capture_output=True, text=True)
    assert refused.returncode == 1 and "knows no language 'xx'" in refused.stderr
