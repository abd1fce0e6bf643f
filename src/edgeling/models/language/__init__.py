"""Language models as PyTorch modules."""
