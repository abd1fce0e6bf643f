"""Each task's answers on real inputs, beside those of transformers' pipelines with the published weights.

python -m benchmarks.task_agreement --photos DIR [--only detection]

The sounds are spoken by espeak-ng. The reference for embeddings needs the package sentence-transformers.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import transformers
from scipy import signal

from benchmarks.detection_accuracy import spread
from edgeling import tasks
from edgeling.tasks.photos import open_image

SENTENCES = Path(__file__).with_name("sentences.txt").read_text().splitlines()
NAMED = [
    "Ada Lovelace met Charles Babbage in London, and wrote for the Royal Society.",
    "Zoë Ångström flew from São Paulo to Kraków with Lufthansa 🛫 on Monday.",
    "The Bundesbank and UNESCO disagree, said Xi Wangchuk of Thimphu.",
    "nothing here has a name",
]
PHOTO_COUNT, CLIP_COUNT = 20, 10


def exported(name: str, folder: Path) -> tasks.Task:
    path = folder / f"{name.replace('/', '-')}.pte"
    if not path.exists():
        subprocess.run([sys.executable, "-m", "edgeling", "export", f"hf:{name}", "-o", path], check=True)
    return tasks.load(path)


def detection(name: str, task: tasks.Task, photos: Path) -> str:
    """The pipeline rounds its boxes down to whole pixels."""
    pipeline = transformers.pipeline("object-detection", name)
    same, objects, box_error, score_error = 0, 0, 0.0, 0.0
    for path in (paths := spread(photos, PHOTO_COUNT)):
        ours, theirs = task(path), sorted(pipeline(open_image(path)), key=lambda found: -found["score"])
        same += [found.label for found in ours] == [found["label"] for found in theirs]
        for found, wanted in zip(ours, theirs, strict=False):
            objects += 1
            box_error = max(box_error, np.abs(np.subtract(found.box, list(wanted["box"].values()))).max())
            score_error = max(score_error, abs(found.score - wanted["score"]))
    return (
        f"the same labels on {same} of {len(paths)} photos; of {objects} boxes, each within {box_error:.2f} pixels, "
        f"with its score within {score_error:.1e}"
    )


def classification(kind: str, name: str, task: tasks.Task, inputs: list) -> str:
    pipeline = transformers.pipeline(kind, name)
    pairs = [(task(given)[0], pipeline(given)[0]) for given in inputs]
    same = sum(ours.label == theirs["label"] for ours, theirs in pairs)
    error = max(abs(ours.probability - theirs["score"]) for ours, theirs in pairs)
    return f"the same label for {same} of {len(pairs)}, with its probability within {error:.1e}"


def entities(name: str, task: tasks.Task, _: Path) -> str:
    pipeline = transformers.pipeline("token-classification", name, aggregation_strategy="simple")
    same = count = 0
    for text in (texts := NAMED + SENTENCES):
        theirs = [(found["entity_group"], found["start"], found["end"]) for found in pipeline(text)]
        same += [(found.label, found.start, found.end) for found in task(text)] == theirs
        count += len(theirs)
    return f"the same entities in {same} of {len(texts)} texts, which have {count}"


def embedding(name: str, task: tasks.Task, _: Path) -> str:
    from sentence_transformers import SentenceTransformer

    texts = [*NAMED, *SENTENCES, "", " ".join(SENTENCES * 4)]
    ours, theirs = np.stack([task(text, truncate=True) for text in texts]), SentenceTransformer(name).encode(texts)
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    error = abs(ours - theirs).max()
    return f"a cosine of at least {cosines.min():.6f} on {len(texts)} texts, each element within {error:.1e}"


def spoken(texts: list[str]) -> Iterator[tuple[np.ndarray, int]]:
    with tempfile.TemporaryDirectory() as folder:
        for text in texts:
            subprocess.run(["espeak-ng", "-s", "140", "-w", Path(folder, "clip.wav")], input=text.encode(), check=True)
            yield soundfile.read(Path(folder, "clip.wav"), dtype="float32")


def speech(name: str, task: tasks.Task, _: Path) -> str:
    """The pipeline gets samples that SciPy has brought to 16 kHz. We get those, and also the originals."""
    import jiwer

    pipeline = transformers.pipeline("automatic-speech-recognition", name)
    theirs, ours, resampled = [], [], []
    for samples, rate in spoken([*SENTENCES[:CLIP_COUNT], " ".join(SENTENCES[:6])]):
        slow = signal.resample_poly(samples, 16_000, rate).astype(np.float32)
        theirs.append(pipeline(slow, **({"chunk_length_s": 10} if len(slow) > 160_000 else {}))["text"])
        ours.append(task(slow, rate=16_000).text)
        resampled.append(task(samples, rate=rate).text)
    same = sum(text == wanted for text, wanted in zip(ours, theirs, strict=True))
    return (
        f"the same text for {same} of {len(theirs)} clips, the last of "
        f"{len(samples) / rate:.0f} s; from {rate} Hz, {100 * jiwer.wer(theirs, resampled):.1f}% of the words differ"
    )


def photo_classes(name: str, task: tasks.Task, photos: Path) -> str:
    return classification("image-classification", name, task, list(map(open_image, spread(photos, PHOTO_COUNT))))


def sentiment(name: str, task: tasks.Task, _: Path) -> str:
    return classification("text-classification", name, task, NAMED + SENTENCES)


TRIALS = {
    "image-classification": ("microsoft/resnet-50", photo_classes),
    "detection": ("facebook/detr-resnet-50", detection),
    "text-classification": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", sentiment),
    "token-classification": ("dslim/bert-base-NER", entities),
    "embedding": ("sentence-transformers/all-MiniLM-L6-v2", embedding),
    "ctc-speech": ("facebook/wav2vec2-base-960h", speech),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--only", choices=TRIALS, action="append")
    parser.add_argument("--model", help="another repository, for the one task of --only")
    parser.add_argument("--files", type=Path, default=Path("build/tasks"), help="where exports are kept and reused")
    options = parser.parse_args()
    options.files.mkdir(parents=True, exist_ok=True)
    for kind in options.only or TRIALS:
        usual, trial = TRIALS[kind]
        name = options.model or usual
        with exported(name, options.files) as task:
            print(f"{kind}, {name}: {trial(name, task, options.photos)}", flush=True)


if __name__ == "__main__":
    main()
