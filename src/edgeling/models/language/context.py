"""Choosing how many positions the cache holds."""

import logging
import numbers
from collections.abc import Mapping

from ...errors import ExportError

log = logging.getLogger(__name__)

CHANGING_FREQUENCIES = "a 'rope_type' whose frequencies change with the text's length"
_DEFAULT = 2048
_MOST = 2**24  # Positions are exact in float32 up to here.


def choose_context(asked: int | None, reach: int | None, limits: Mapping[str, int]) -> int:
    """`reach` is the number of positions that the model was made for, if that is known.

    `limits` names each feature of the model that we lack, with the longest text on which it has no effect.
    """
    if asked is None:
        return max(2, min(_DEFAULT, reach or _DEFAULT, *limits.values()))
    if not isinstance(asked, numbers.Integral) or not 2 <= asked <= _MOST:
        raise ExportError(f"the context must be from 2 to {_MOST:,} tokens, but is {asked!r}. Change --max-context.")
    for feature, limit in limits.items():
        if asked > limit:
            raise ExportError(
                f"the context is {asked} tokens, but beyond {limit} the model uses {feature}, which is not "
                f"implemented. Pass --max-context {limit} or less."
            )
    if reach and asked > reach:
        log.warning(f"The context is {asked} tokens, but the model was made for {reach}. Expect poor text beyond.")
    return int(asked)
