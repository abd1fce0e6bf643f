"""A transcript as an SRT or a WebVTT file."""

import html
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..format import write_atomically
from ..tasks.answers import Spoken

_SUFFIXES = (".srt", ".vtt")
# Single words are joined into cues of at most two lines on a screen, which a pause ends.
_MOST_CHARACTERS, _MOST_PAUSE = 84, 0.7


def require_format(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} does not tell which kind of subtitles to write. End its name in .srt or .vtt.")


def joined_words(words: Sequence[Spoken]) -> list[Spoken]:
    cues: list[Spoken] = []
    for word in words:
        if cues and word.start - cues[-1].end <= _MOST_PAUSE and len(cues[-1].text + word.text) < _MOST_CHARACTERS:
            cues[-1] = Spoken(f"{cues[-1].text} {word.text}", cues[-1].start, word.end)
        else:
            cues.append(word)
    return cues


def clock(seconds: float, separator: str = ".") -> str:
    """As 01:02:03.450"""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{separator}{milliseconds % 1000:03}"


def _one_line(cue: Spoken) -> str:
    """An empty line would end the cue."""
    return " ".join(cue.text.split())


def _srt(cues: Sequence[Spoken]) -> str:
    """The format has no escapes, so an arrow, which would pass for a cue's times, is broken up."""
    return "".join(
        f"{number}\n{clock(cue.start, ',')} --> {clock(cue.end, ',')}\n{_one_line(cue).replace('-->', '-- >')}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def _vtt(cues: Sequence[Spoken]) -> str:
    blocks = (
        f"{clock(cue.start)} --> {clock(cue.end)}\n{html.escape(_one_line(cue), quote=False)}\n\n" for cue in cues
    )
    return "WEBVTT\n\n" + "".join(blocks)


def write_subtitles(cues: Sequence[Spoken], path: Path) -> None:
    require_format(path)
    write_atomically(path, (_srt if path.suffix.lower() == ".srt" else _vtt)(cues).encode())
