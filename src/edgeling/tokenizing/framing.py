"""What a post-processor does: the tokens that it puts around a text, and how it trims offsets."""

import itertools

import tokenizers

from . import lookups, probes, records
from .refusal import Unsupported
from .steps import Part, flatten

MOST_PARTS = 256
_MOST_TYPES = 256
_FIRST_ID = 2
_SPACE_STAND_IN = 0x120


def framed_markers(original: tokenizers.Tokenizer, pair: bool, add_special_tokens: bool) -> tokenizers.Encoding:
    """What its post-processor makes of texts of one token: the id 0 is the first text, and 1 is the second."""
    marker = tokenizers.Tokenizer(tokenizers.models.WordLevel({"first": 0, "second": 1}, "first"))
    if original.post_processor is not None:
        marker.post_processor = original.post_processor
    return marker.encode("first", "second" if pair else None, add_special_tokens=add_special_tokens)


def frames_of(original: tokenizers.Tokenizer) -> tuple[records.Frame, ...]:
    frames = []
    for pair, add_special_tokens in itertools.product((False, True), repeat=2):
        framed = framed_markers(original, pair, add_special_tokens)
        parts = [id + _FIRST_ID * added for id, added in zip(framed.ids, framed.special_tokens_mask, strict=True)]
        if len(parts) > MOST_PARTS or max(framed.type_ids, default=0) >= _MOST_TYPES:
            raise Unsupported(f"its post-processor has over {MOST_PARTS} parts, or a type id over {_MOST_TYPES - 1}")
        if parts.count(0) > 1 or parts.count(1) > 1:
            raise Unsupported("its post-processor repeats a text")
        frames.append(records.Frame(lookups.numbers(parts), lookups.numbers(framed.type_ids)))
    return tuple(frames)


def trimming_of(post_processor: Part | None) -> Part | None:
    """The processor that leaves spaces out of offsets, if there is one."""
    processors = flatten(post_processor, "processors")
    names = [processor["type"] for processor in processors]
    trimming = [processor for processor in processors if processor.get("trim_offsets")]
    if len(trimming) > 1 or len(names) - names.count("ByteLevel") > 1:
        raise Unsupported(f"its post-processor, a Sequence of {', '.join(names)}, frames or trims a text twice")
    return trimming[0] if trimming else None


def trimmed_characters() -> records.RangeMap:
    return lookups.set_bits([probes.white_space(), (_SPACE_STAND_IN, _SPACE_STAND_IN + 1)])
