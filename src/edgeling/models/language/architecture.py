"""The sizes and choices that define Llama's decoder."""

from dataclasses import dataclass

from ...errors import ExportError
from .cache_rows import row_bytes
from .rope import Rope

MOST_TOKENS_PER_CALL = 256


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    hidden: int
    """The width inside the feed-forward layers."""
    norm_eps: float
    rope: Rope
    context: int
    """The positions that the cache holds."""
    tied: bool = False
    """Whether the output layer shares the embedding's weights."""
    cache: str = "float32"
    """The precision of the keys and values."""

    def __post_init__(self) -> None:
        if self.heads % self.kv_heads:
            raise ExportError(
                f"the model has {self.heads} attention heads, which {self.kv_heads} key-value heads do not divide. "
                "Correct its parameters."
            )

    @property
    def chunk(self) -> int:
        """The most tokens in one call. It bounds the arena."""
        return min(self.context, MOST_TOKENS_PER_CALL)

    @property
    def qkv_widths(self) -> list[int]:
        return [count * self.head_dim for count in (self.heads, self.kv_heads, self.kv_heads)]

    @property
    def cache_bytes(self) -> int:
        """Of the keys and the values."""
        return 2 * self.layers * self.kv_heads * self.context * row_bytes(self.head_dim, self.cache)

    @property
    def weight_bytes(self) -> int:
        """Of the matrices, in float32."""
        # Each matrix has `width` on one side. These are the sums of the other sides.
        attention = sum(self.qkv_widths) + self.heads * self.head_dim
        feed_forward = 3 * self.hidden
        embedding_and_head = self.vocabulary * (1 if self.tied else 2)
        return 4 * self.width * (self.layers * (attention + feed_forward) + embedding_and_head)
