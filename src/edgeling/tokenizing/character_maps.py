"""The normalizers that rewrite characters by Unicode's tables, as steps."""

import functools
import itertools

import numpy as np
from tokenizers import normalizers

from . import lookups, probes, records
from .records import Step, StepKind

_ITSELF = b"\xff"
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # native code computes their parts
_LAST_MARK = "\u0345"  # alone in the highest combining class


@functools.cache
def plain_map(name: str) -> Step:
    """For a normalizer without options that treats each character by itself."""
    return _map_step(getattr(normalizers, name)(), probes.probed_codes())


@functools.cache
def bert(clean_text: bool, chinese: bool, strip_accents: bool, lowercase: bool) -> tuple[Step, ...]:
    """Stripping accents starts with NFD, which moves marks. What comes before that, and after it, is a plain map."""
    codes = probes.probed_codes()
    if not strip_accents:
        return (_map_step(normalizers.BertNormalizer(clean_text, chinese, False, lowercase), codes),)
    decomposed = codes[~np.isin(codes, [ord(character) for character in _decompositions("NFD")])]
    return (
        _map_step(normalizers.BertNormalizer(clean_text, chinese, False, False), codes),
        normal_form("NFD"),
        _map_step(normalizers.BertNormalizer(False, False, True, lowercase), decomposed),
    )


def _map_step(normalizer: normalizers.Normalizer, codes: np.ndarray) -> Step:
    changes = probes.changed_by(normalizer, probes.text_of(codes))
    images = [made.encode().replace(given.encode(), _ITSELF) for given, made in changes.items()]
    index_of = {image: index for index, image in enumerate(dict.fromkeys(images), start=1)}
    indices = np.zeros(len(codes), np.int64)
    indices[np.searchsorted(codes, probes.codes_of("".join(changes)))] = [index_of[image] for image in images]
    return Step(StepKind.MAP, image_indices=lookups.range_map(codes, indices), images=lookups.strings([b"", *index_of]))


@functools.cache
def normal_form(name: str) -> Step:
    """NFD, NFKD, NFC or NFKC."""
    decompositions = _without_hangul(_decompositions("NFKD" if "K" in name else "NFD"))
    indices = lookups.sparse_map({ord(character): index for index, character in enumerate(decompositions, start=1)})
    parts = lookups.strings([b"", *(text.encode() for text in decompositions.values())])
    composes = name.endswith("C")
    seconds, compositions = _compositions() if composes else (None, None)
    form = records.NormalForm(indices, parts, _combining_classes(), composes, seconds, compositions)
    return Step(StepKind.NORMAL_FORM, normal_form=form)


@functools.cache
def _decompositions(name: str) -> dict[str, str]:
    return probes.changed_by(getattr(normalizers, name)(), probes.text_of(probes.probed_codes()))


def _without_hangul(decompositions: dict[str, str]) -> dict[str, str]:
    return {character: parts for character, parts in decompositions.items() if ord(character) not in _HANGUL_SYLLABLES}


@functools.cache
def _combining_classes() -> records.RangeMap:
    """NFD sorts marks by class, and keeps the order within one. Only that order matters, so classes count from 1."""
    nfd, decomposable = normalizers.NFD(), _decompositions("NFD")
    candidates = (character for character in probes.text_of(probes.probed_codes()) if character not in decomposable)
    marks = nfd.normalize_str("".join(probes.changed_by(nfd, candidates, before=_LAST_MARK)) + _LAST_MARK)
    classes = {ord(marks[0]): 1}
    for earlier, later in itertools.pairwise(marks):
        is_higher = nfd.normalize_str(later + earlier) != later + earlier
        classes[ord(later)] = classes[ord(earlier)] + is_higher
    return lookups.sparse_map(classes)


@functools.cache
def _compositions() -> tuple[records.RangeMap, records.PairMap]:
    """A character that NFC keeps is composed of its last part and of what the other parts compose to."""
    nfc = normalizers.NFC()
    pairs = {
        ord(character): (ord(nfc.normalize_str(parts[:-1])), ord(parts[-1]))
        for character, parts in _without_hangul(_decompositions("NFD")).items()
        if nfc.normalize_str(parts) == character
    }
    firsts, seconds = zip(*pairs.values(), strict=True)
    numbers = {second: number for number, second in enumerate(sorted(set(seconds)), start=1)}
    return lookups.sparse_map(numbers), lookups.pair_map([numbers[second] for second in seconds], firsts, list(pairs))
