"""The sampling settings that a repository's generation_config.json advises."""

import logging

from ...errors import ExportError
from ...format.language import SamplingSettings
from .repository import Repository
from .settings import Settings

log = logging.getLogger(__name__)

_DEFAULT_TOP_K = 50  # As in transformers.
# Settings that change transformers' tokens and that Edgeling lacks, each with the value at which it does nothing.
_LACKING = {
    "num_beams": 1,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "typical_p": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "suppress_tokens": [],
    "bad_words_ids": [],
}


def recommended_sampling(repository: Repository) -> SamplingSettings | None:
    """None if it advises nothing but the likeliest token."""
    if (path := repository.find("generation_config.json")) is None:
        return None
    settings = Settings.read(path)
    if lacking := [key for key, neutral in _LACKING.items() if settings.get(key, neutral) != neutral]:
        log.warning(f"generation_config.json sets {', '.join(lacking)}, which generating does not apply.")
    try:
        found = _read(settings)
    except ExportError as error:  # They are only advice, so the export goes on.
        log.warning(f"The file recommends no sampling settings: {error}")
        return None
    return None if found == SamplingSettings() else found


def _read(settings: Settings) -> SamplingSettings:
    penalty = settings.number("repetition_penalty", 1)
    if not settings.flag("do_sample"):
        return SamplingSettings(repetition_penalty=penalty)
    top_k = 0 if settings.get("top_k") == 0 else settings.count("top_k", _DEFAULT_TOP_K)
    min_p = _share(settings, "min_p") if settings.get("min_p") else 0.0
    return SamplingSettings(penalty, settings.number("temperature", 1), top_k, _share(settings, "top_p"), min_p)


def _share(settings: Settings, key: str) -> float:
    if (share := settings.number(key, 1)) > 1:
        raise settings.invalid(key, "at most 1")
    return share
