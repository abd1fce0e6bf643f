"""Refusing a family of language models by its name."""

import contextlib
import warnings
from collections.abc import Iterator

from ...errors import ExportError
from ...frontend.size_watch import CONSTRAINTS_WARNING


def refusal_of_family(family: str, cause: str) -> ExportError:
    return ExportError(
        f"this model of the family '{family}' cannot be exported: {cause}\n"
        "docs/language-families.md lists the families that are known to work."
    )


@contextlib.contextmanager
def requiring_every_length() -> Iterator[None]:
    """For other models it is a warning that some sizes will be refused. A generation needs every length."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=CONSTRAINTS_WARNING)
            yield
    except UserWarning as warning:
        if not str(warning).startswith(CONSTRAINTS_WARNING):
            raise
        _, *reasons, _ = str(warning).splitlines()
        raise ExportError("\n".join(["its graph holds only for some lengths:", *reasons])) from None


@contextlib.contextmanager
def compiling_family(family: str) -> Iterator[None]:
    try:
        with requiring_every_length():
            yield
    except ExportError as error:
        error.args = refusal_of_family(family, str(error)).args
        raise
