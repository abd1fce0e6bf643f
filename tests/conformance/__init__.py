"""PyTorch's own OpInfo samples, through export and the runtime, against eager PyTorch. Run `make conformance`."""
