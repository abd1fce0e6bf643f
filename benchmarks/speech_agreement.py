"""Whisper's transcripts of 20 clips, beside those of transformers' greedy decoding with timestamps.

python -m benchmarks.speech_agreement [--model openai/whisper-tiny] [--quantize int8] [--reuse]

In float, it fails unless every text and every segment's times are equal. The clips are spoken by espeak-ng.
"""

import argparse
import sys
from pathlib import Path

import jiwer

from benchmarks.speech_clips import RATE, SENTENCES, Clip, english, exported, folder_for, reference
from benchmarks.suite import DEFAULT_CACHE
from edgeling import tasks

CLIPS = [
    *(english(f"sentence-{n}", n, 1) for n in range(6)),
    *(english(f"british-{n}", n, 2, voice="en-gb") for n in (6, 8, 10)),
    *(english(f"woman-{n}", n, 3, voice="en-us+f3") for n in (12, 15, 18)),
    english("fast", 21, 5, words_a_minute=210),
    english("slow", 26, 3, words_a_minute=110),
    Clip("german", "Guten Morgen. Der Zug nach Berlin fährt heute um acht Uhr vom dritten Gleis ab.", "de"),
    Clip("spanish", "Buenos días. Mañana vamos a visitar a mi abuela, que vive cerca del mar.", "es"),
    Clip("french", "Bonjour à tous. Nous allons parler aujourd'hui de la météo et des vacances.", "fr"),
    english("half-a-minute", 0, 7),
    english("a-minute", 10, 14),
    english("long", 0, len(SENTENCES), words_a_minute=140),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--quantize", metavar="RECIPE")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--reuse", action="store_true", help="take the file that an earlier run exported")
    options = parser.parse_args()
    folder = folder_for(options.cache, options.model)
    task = tasks.load(exported(options.model, folder, options.quantize, options.reuse), threads=options.threads)

    expected_texts, texts, equal = [], [], 0
    for clip in CLIPS:
        samples, expected = clip.samples(folder), reference(options.model, clip, folder)
        said = task(samples, rate=RATE)
        segments = [[each.text, round(each.start, 2), round(each.end, 2)] for each in said.segments]
        wanted = [[text, round(start, 2), round(end, 2)] for text, start, end in expected["segments"]]
        verdict = "other text" if said.text != expected["text"] else "other times" if segments != wanted else "equal"
        print(f"{clip.name:14} {len(samples) / RATE:6.1f} s  {said.language}  {len(segments):3} segments  {verdict}")
        equal += verdict == "equal"
        expected_texts.append(expected["text"])
        texts.append(said.text)
    print(f"{equal} of {len(CLIPS)} are equal. {jiwer.wer(expected_texts, texts):.1%} of transformers' words differ.")
    return 0 if options.quantize or equal == len(CLIPS) else 1


if __name__ == "__main__":
    sys.exit(main())
