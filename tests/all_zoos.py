"""Every program that reaches some microkernels, by its kind. Each is exported once."""

import functools

import kernel_zoo
import torch
import zoo_axes
import zoo_decoders
import zoo_layers
import zoo_pointwise
import zoo_sequences
import zoo_tiles

import edgeling

_MODULES = (kernel_zoo, zoo_layers, zoo_axes, zoo_sequences, zoo_tiles, zoo_decoders)
_MAKERS = {kind: module.zoo for module in _MODULES for kind in module.KINDS}
_MAKERS["pointwise"] = lambda _: zoo_pointwise.zoo()
KINDS = tuple(_MAKERS)


@functools.cache
def zoo(kind):
    return _MAKERS[kind](kind)


def check(kind, outputs):
    """Against PyTorch and, for integers, against the bits that this machine's best instruction set gives."""
    programs = zoo(kind)
    programs.check(outputs)
    if programs.step is not None and programs.same_bits:
        usual = edgeling.load(programs.buffer, threads=1)(*programs.inputs)
        assert all(torch.equal(torch.as_tensor(a), b) for a, b in zip(outputs, usual, strict=True))
