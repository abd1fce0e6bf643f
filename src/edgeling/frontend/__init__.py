"""All that touches PyTorch's tracing: capture, import into the edge IR, decomposition and evaluation."""

from .capture import Example, capture
from .evaluate import evaluate
from .importer import import_methods
from .trace import trace

__all__ = ["Example", "capture", "evaluate", "import_methods", "trace"]
