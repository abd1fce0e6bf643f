"""Sounds that espeak-ng speaks, and transformers' greedy transcripts of them. Both are kept in a folder."""

import functools
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy import signal

RATE = 16_000
SENTENCES = Path(__file__).with_name("sentences.txt").read_text().splitlines()


@dataclass(frozen=True)
class Clip:
    name: str
    text: str
    voice: str = "en-us"
    words_a_minute: int = 150

    def samples(self, folder: Path) -> np.ndarray:
        """At Whisper's own rate, so that every engine hears the same."""
        path = folder / f"{self.name}.wav"
        if not path.exists():
            spoken = folder / "spoken.wav"
            subprocess.run(
                ["espeak-ng", "-v", self.voice, "-s", str(self.words_a_minute), "-w", spoken, self.text], check=True
            )
            samples, rate = soundfile.read(spoken)
            soundfile.write(path, signal.resample_poly(samples, RATE, rate).clip(-1, 1), RATE)
            spoken.unlink()
        return soundfile.read(path, dtype="float32")[0]


def english(name: str, first: int, count: int, **speaker: Any) -> Clip:
    return Clip(name, " ".join(SENTENCES[first : first + count]), **speaker)


def folder_for(cache: Path, model: str) -> Path:
    folder = cache / "speech" / model.strip("/").replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def exported(model: str, folder: Path, recipe: str | None, reuse: bool) -> Path:
    path = folder / f"{recipe or 'float32'}.pte"
    if not (reuse and path.exists()):
        command = [sys.executable, "-m", "edgeling", "export", f"hf:{model}", "-o", str(path)]
        subprocess.run([*command, *(["--quantize", recipe] if recipe else [])], check=True)
    return path


@functools.cache
def _loaded(model: str) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    network = transformers.WhisperForConditionalGeneration.from_pretrained(model, dtype="float32")
    return network, transformers.AutoProcessor.from_pretrained(model)


def reference(model: str, clip: Clip, folder: Path) -> dict[str, Any]:
    """The text, and the segments as [text, start, end]. The language is detected."""
    path = folder / f"{clip.name}.json"
    if not path.exists():
        network, processor = _loaded(model)
        samples = clip.samples(folder)
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        features = processor(samples, sampling_rate=RATE, return_tensors="pt", **whole).input_features
        found = network.generate(features, return_timestamps=True, return_segments=True)

        def text_of(tokens: Any) -> str:
            return processor.decode(tokens, skip_special_tokens=True).strip()

        segments = [
            [text_of(each["tokens"]), float(each["start"]), float(each["end"])] for each in found["segments"][0]
        ]
        said = {"text": text_of(found["sequences"][0]), "segments": [each for each in segments if each[0]]}
        path.write_text(json.dumps(said))
    return json.loads(path.read_text())
