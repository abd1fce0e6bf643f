"""The kinds of file that tasks take, and reading those that are not images."""

from pathlib import Path

import numpy as np

from ..errors import InputError

# HEIC needs a Pillow plug-in. It is listed so that such photos are reported as unreadable, not passed over.
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .avif .jp2 .tga .heic .heif".split()  # noqa: SIM905
)
# libsndfile reads no M4A or AAC. They are listed for the same reason.
SOUND_SUFFIXES = frozenset(".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .caf .au .m4a .aac".split())  # noqa: SIM905
TEXT_SUFFIXES = frozenset({".txt", ".md"})
SUFFIXES = {"image": IMAGE_SUFFIXES, "sound": SOUND_SUFFIXES, "text": TEXT_SUFFIXES}

MAX_SAMPLES = 1 << 30
MAX_TEXT_BYTES = 1 << 28


def kind_of_file(path: Path) -> str | None:
    """image, sound or text, if its name tells."""
    return next((kind for kind, suffixes in SUFFIXES.items() if path.suffix.lower() in suffixes), None)


def read_sound(path: Path) -> tuple[np.ndarray, int]:
    """The samples as float32 [frames, channels], and their rate."""
    import soundfile

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if file.frames * file.channels > MAX_SAMPLES:
                raise InputError(f"the sound {path} has over {MAX_SAMPLES:,} samples. Cut it into parts.")
            return file.read(dtype="float32", always_2d=True), file.samplerate
    except OSError as error:
        raise InputError(f"cannot read the sound {path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        cause = "the file is empty" if path.stat().st_size == 0 else error.error_string.rstrip(".")
        raise InputError(f"cannot read the sound {path}: {cause}. Save it as WAV, FLAC, Ogg or MP3.") from None


def read_text(path: Path) -> str:
    """With any kind of line end as a newline."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} has over {MAX_TEXT_BYTES >> 20} MiB of text. Cut it into parts.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, at byte {error.start}. Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it has zero bytes, as UTF-16 does. Save it as UTF-8.")
    return text
