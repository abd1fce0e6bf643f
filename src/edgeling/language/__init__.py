"""Text from language models. Only `export` needs torch."""

from .exporting import export
from .generation import Generation
from .model import LanguageModel, load

__all__ = ["Generation", "LanguageModel", "export", "load"]
