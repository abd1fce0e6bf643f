"""Putting a checkpoint into a model. Every tensor must fit: a layer that kept its random weights would go unseen."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from ...errors import ExportError
from ..checkpoint import State
from ..classifier import Classifier
from .source import Source

log = logging.getLogger(__name__)

_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")  # DistributedDataParallel and torch.compile
_COUNTER = "num_batches_tracked"
_CURE = "Check that MODEL is the architecture that it was trained as."


def _namings(state: State, module: nn.Module) -> Iterator[State]:
    """As it is, without a wrapper's prefix, and as timm renames the checkpoints of a model's authors."""
    yield state
    bare = {_WRAPPERS.sub("", name): tensor for name, tensor in state.items()}
    yield bare
    if prefix := getattr(module, "checkpoint_prefix", ""):  # A wrapper of ours, around the user's model.
        yield {prefix + name: tensor for name, tensor in bare.items()}
    home = type(module).__module__
    if home.startswith("timm.") and (rename := getattr(sys.modules[home], "checkpoint_filter_fn", None)):
        try:
            renamed = rename(dict(bare), module)
        except Exception:  # It expects one kind of checkpoint, and fails on others in any number of ways.
            return
        # timm knows Apple's FastViT only before it is reparameterized.
        yield {name.replace("lkb_reparam", "reparam_conv"): tensor for name, tensor in renamed.items()}


def _unmatched(state: State, module: nn.Module) -> tuple[list[str], list[str]]:
    """The names that the checkpoint lacks, and those that the model lacks. A tied weight needs only one of its own."""
    own = module.state_dict(keep_vars=True)
    given = {id(own[name]) for name in state if name in own}
    missing = [name for name, tensor in own.items() if id(tensor) not in given and not name.endswith(_COUNTER)]
    return missing, [name for name in state if name not in own and not name.endswith(_COUNTER)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _with_classes(source: Source, state: State) -> Source:
    """A fine-tuned classifier has a head of another width, to which the library's labels do not apply."""
    heads = [(name, part) for name, part in source.module().named_modules() if isinstance(part, nn.Linear)]
    if not heads:
        return source
    name, head = heads[-1]
    weight = state.get(f"{name}.weight", head.weight)
    if weight.shape[1:] != head.weight.shape[1:] or len(weight) == head.out_features:
        return source
    log.info(f"The checkpoint has {len(weight)} classes, so the file gets no labels.")
    source.module().set_submodule(name, nn.Linear(head.in_features, len(weight), head.bias is not None).eval())
    return replace(source, classifier=Classifier(source.classifier.preprocessing))


def _best_fit(source: Source, state: State) -> tuple[Source, State]:
    """The model, reparameterized or not, and the naming of the checkpoint, that leave the fewest names unmatched."""

    def misfits(pair: tuple[Source, State]) -> int:
        model, named = pair
        missing, unknown = _unmatched(named, model.module())
        return len(missing) + len(unknown)

    namings = list(_namings(state, source.module()))
    pairs = [(source, named) for named in namings]
    if min(map(misfits, pairs)) > 0:
        with contextlib.suppress(ExportError):  # It has no branches to merge.
            merged = source.reparameterized()
            pairs += [(merged, named) for named in namings]
    return min(pairs, key=misfits)


def load_weights(source: Source, state: State, path: Path, *, any_classes: bool) -> tuple[Source, bool]:
    """The model with the checkpoint's weights, and whether it had to be reparameterized to take them."""
    chosen, state = _best_fit(source, state)
    is_merged = chosen is not source
    missing, unknown = _unmatched(state, chosen.module())
    faults = []
    if missing:
        faults.append(f"it lacks {_some(missing)}")
    if unknown:
        faults.append(f"the model lacks {_some(unknown)}")
    if faults:
        raise ExportError(f"{path} does not fit the model: {', and '.join(faults)}. {_CURE}")
    chosen = _with_classes(chosen, state) if any_classes else chosen
    for name, tensor in chosen.module().state_dict().items():
        if name in state and state[name].shape != tensor.shape:
            raise ExportError(f"{path} has {name} as {list(state[name].shape)}, not {list(tensor.shape)}. {_CURE}")
    with torch.no_grad():
        chosen.module().load_state_dict(state, strict=False)
    if is_merged:
        log.info(f"{path} was saved after reparameterization, so the model is reparameterized too.")
    return chosen, is_merged
