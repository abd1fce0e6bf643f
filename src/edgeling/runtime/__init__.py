"""The binding of the native runtime. It needs NumPy alone, and never imports torch."""

from .method import Method
from .model import Memory, Model, load
from .ports import Port

__all__ = ["Memory", "Method", "Model", "Port", "load"]
