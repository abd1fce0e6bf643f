"""The settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import ExportError


@dataclass(frozen=True, kw_only=True)
class GroupWise:
    """Weights of linear layers and embeddings get a scale for every 32, and so do those layers' inputs, at run time.

    `embedding_bits` applies to embeddings, and to a layer that shares one's weights. By default it is `bits`.
    `float_modules` lists paths, or globs of paths, of modules that stay in float.
    """

    bits: int = 4
    embedding_bits: int | None = None
    float_modules: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.bits not in (4, 8) or self.embedding_bits not in (4, 8, None):
            raise ExportError(f"group-wise weights cannot have the bits of {self}. Give 4 or 8.")
        if isinstance(self.float_modules, str) or not all(isinstance(path, str) for path in self.float_modules):
            raise ExportError(f"float_modules is {self.float_modules!r}. Give a list of paths, such as ['head'].")


NAMED = {"int4": GroupWise(bits=4), "int8-grouped": GroupWise(bits=8)}
