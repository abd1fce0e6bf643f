"""Compiles a tokenizer of the `tokenizers` library to tables, which `edgeling.tasks.tokenizer` and C code run."""

from .compiling import compile_tokenizer

__all__ = ["compile_tokenizer"]
