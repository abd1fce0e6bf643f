"""Group-wise weights for linear layers and embeddings. This works on the IR, as it needs no observers in the graph."""

from .recipe import NAMED, GroupWise

__all__ = ["NAMED", "GroupWise"]
