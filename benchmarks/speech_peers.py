"""Whisper from samples to text, beside whisper.cpp and faster-whisper with the same weights.

python -m benchmarks.speech_peers [--model openai/whisper-tiny] [--threads 1 2] [--reuse]

Each decodes greedily and with timestamps, is told the language, and neither retries at a higher temperature nor reads
the text of the window before. The engines take turns, and a ratio is the median of those within each round. The word
error rate is against transformers' float transcript, without case and punctuation.

whisper.cpp aborts on float32 weights, so in float it gets its usual float16 ones, which halve the memory that it reads.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import jiwer
import numpy as np

from benchmarks.method import ratio
from benchmarks.speech_clips import RATE, english, exported, folder_for, reference
from benchmarks.suite import DEFAULT_CACHE
from benchmarks.whisper_cpp_peer import write_ggml
from edgeling import tasks

CLIPS = [english("two-sentences", 4, 2), english("twelve-sentences", 16, 12)]
RECIPES = {"float32": None, "float16": "fp16", "int8": "int8"}
OURS = "Edgeling"
_PAUSE = 0.05  # In seconds, for the last engine's workers to stop spinning.
_PLAIN = jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.RemoveMultipleSpaces(), jiwer.Strip()])

Transcribe = Callable[[np.ndarray], str]


def edgeling_engine(file: Path, threads: int) -> Transcribe:
    task = tasks.load(file, threads=threads)
    return lambda samples: task(samples, rate=RATE, language="en").text


def whisper_cpp_engine(model: str, folder: Path, precision: str, threads: int) -> Transcribe:
    from pywhispercpp.model import Model

    precision = "float16" if precision == "float32" else precision
    if not (path := folder / f"ggml-{precision}.bin").exists():
        write_ggml(model, precision, path)
    greedy = {"temperature_inc": 0.0, "greedy": {"best_of": 1}, "n_max_text_ctx": 0, "no_speech_thold": 1.0}
    engine = Model(
        str(path), redirect_whispercpp_logs_to=None, n_threads=threads, language="en", print_progress=False, **greedy
    )
    return lambda samples: " ".join(segment.text for segment in engine.transcribe(samples))


def faster_whisper_engine(model: str, folder: Path, precision: str, threads: int) -> Transcribe:
    from faster_whisper import WhisperModel

    if not (path := folder / "ctranslate2").exists():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(model, copy_files=["tokenizer.json", "preprocessor_config.json"])
        Path(converter.convert(str(folder / "converting"), quantization="float32", force=True)).rename(path)
    engine = WhisperModel(str(path), device="cpu", compute_type=precision, cpu_threads=threads)

    def transcribe(samples: np.ndarray) -> str:
        greedy = {"beam_size": 1, "temperature": 0.0, "condition_on_previous_text": False, "no_speech_threshold": None}
        segments, _ = engine.transcribe(samples, language="en", **greedy)
        return "".join(segment.text for segment in segments)

    return transcribe


def compare(
    engines: dict[str, Transcribe], sounds: list[np.ndarray], truths: list[str], options: argparse.Namespace
) -> None:
    clock = time.process_time if options.cpu_time else time.perf_counter
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    texts = {}
    for engine in engines.values():
        engine(sounds[0])
    order = list(engines)
    for _ in range(options.rounds):
        for name in order:
            time.sleep(_PAUSE)
            start = clock()
            texts[name] = [engines[name](sound) for sound in sounds]
            seconds[name].append(clock() - start)
        order.reverse()
    for name in engines:
        lead = "" if name == OURS else f"  {OURS} is {ratio(seconds[name], seconds[OURS])} times as fast"
        errors = jiwer.wer(_PLAIN(truths), _PLAIN(texts[name]))
        print(f"  {name:15}{statistics.median(seconds[name]):6.2f} s  word error rate {errors:5.1%}{lead}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--precisions", nargs="+", choices=RECIPES, default=["float32", "int8"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--reuse", action="store_true", help="take the files that an earlier run exported")
    options = parser.parse_args()
    model, folder = options.model, folder_for(options.cache, options.model)
    sounds = [clip.samples(folder) for clip in CLIPS]
    truths = [reference(model, clip, folder)["text"] for clip in CLIPS]
    print(f"{model} on clips of {' and '.join(f'{len(sound) / RATE:.0f}' for sound in sounds)} s")
    for precision in options.precisions:
        file = exported(model, folder, RECIPES[precision], options.reuse)
        for threads in options.threads:
            engines = {
                OURS: edgeling_engine(file, threads),
                "whisper.cpp": whisper_cpp_engine(model, folder, precision, threads),
            }
            if precision != "float16":  # It has that only on a GPU.
                engines["faster-whisper"] = faster_whisper_engine(model, folder, precision, threads)
            print(f"{precision}, {threads} thread(s)")
            compare(engines, sounds, truths, options)


if __name__ == "__main__":
    main()
