"""Llama-family language models as PyTorch modules."""
