"""Word error rate, by jiwer. Case and punctuation do not count."""

from pathlib import Path

from ...errors import InputError
from ...models.images import find_files
from ...tasks.files import SOUND_SUFFIXES, read_text
from .rows import TABLE_SUFFIXES, read_rows
from .trial import Measured, Trial

_COLUMNS = {"file": ("file_name", "path", "file", "audio"), "text": ("transcription", "text", "sentence", "transcript")}


def word_error_rate(trial: Trial) -> Measured:
    import jiwer

    pairs = [(truth, said.text) for said, _, truth in trial.answers(_clips(trial.data))]
    spaced = jiwer.SubstituteRegexes({r"[\s\N{EM DASH}\N{EN DASH}-]+": " "})
    plain = jiwer.Compose([jiwer.ToLowerCase(), spaced, jiwer.RemovePunctuation(), spaced, jiwer.Strip()])
    truths, heard = (plain(list(texts)) for texts in zip(*pairs, strict=True))
    if not (words := sum(len(text.split()) for text in truths)):
        raise InputError(f"the transcripts in {trial.data} have no words. Write what each clip says.")
    figures = {"wer": 100 * jiwer.wer(truths, heard), "cer": 100 * jiwer.cer(truths, heard)}
    line = "word error rate {wer:.2f}%  characters {cer:.2f}%".format(**figures)
    return Measured({**figures, "words": words, "clips": len(pairs)}, f"{line}  on {words} words in {len(pairs)} clips")


def _clips(data: Path) -> list[tuple[Path, str]]:
    """Each sound, and what it says."""
    tables = [path for path in find_files(data, TABLE_SUFFIXES) if path.stem == "metadata"] if data.is_dir() else [data]
    if tables:
        return [
            (table.parent / row.cells["file"], row.cells["text"])
            for table in tables
            for row in read_rows(table, _COLUMNS)
        ]
    said: dict[Path, str] = {}
    for path in find_files(data, {".txt"}):
        if path.name.endswith(".trans.txt"):  # LibriSpeech's: a clip's name, and then its words, on each line.
            lines = (line.strip().partition(" ") for line in read_text(path).split("\n") if line.strip())
            said |= {path.parent / name: words for name, _, words in lines}
        else:
            said[path.with_suffix("")] = read_text(path)
    sounds = list(find_files(data, SOUND_SUFFIXES))
    if not sounds or (silent := [path for path in sounds if path.with_suffix("") not in said]):
        problem = f"{silent[0]} has no transcript" if sounds else f"{data} holds no sounds"
        raise InputError(f"{problem}. Put a .txt file of the same name beside each clip, or give a metadata.csv.")
    return [(path, said[path.with_suffix("")]) for path in sounds]
