"""Giving a model of transformers its weights, once they are known to fit it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...errors import ExportError
from .weights import FLOATS, MISFIT_CURE, not_floats, require_finite


def _require_floats(tensors: Mapping[str, Tensor], skeleton: Any) -> None:
    """transformers would cast a quantized weight's integers, and say nothing."""
    floats = {name for name, parameter in skeleton.named_parameters() if parameter.is_floating_point()}
    for name, tensor in tensors.items():
        is_weight = name in floats or name.endswith(".weight")
        if is_weight and (tensor.dtype not in FLOATS or tensor.layout != torch.strided or tensor.is_meta):
            raise not_floats(name, tensor)


def _require_fit(found: Mapping[str, Any]) -> None:
    """`found` is transformers' account of the loading."""
    if missing := found["missing_keys"]:
        raise ExportError(f"the checkpoint lacks '{min(missing)}', which config.json calls for. {MISFIT_CURE}")
    if mismatched := found["mismatched_keys"]:
        name, stored, wanted = min(mismatched)
        raise ExportError(
            f"'{name}' is {list(stored)} in the checkpoint, but config.json makes it {list(wanted)}. {MISFIT_CURE}"
        )
    # Older checkpoints hold each layer's causal mask, which follows from the config.
    masks = (".attn.bias", ".attention.bias", ".masked_bias", ".causal_mask")
    if unused := [name for name in found["unexpected_keys"] if not name.endswith(masks)]:
        more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
        raise ExportError(
            f"the checkpoint has '{min(unused)}'{more}, for which config.json has no place. {MISFIT_CURE}"
        )


def _is_tied(model: Any) -> bool:
    head = model.get_output_embeddings()
    return head is not None and head.weight is model.get_input_embeddings().weight


def _settle_tie(model: Any, is_declared: bool) -> None:
    """An output layer that equals the embeddings is tied to them, whatever is declared."""
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    if head is None or _is_tied(model):
        return
    if torch.equal(head.weight, embedding.weight):
        head.weight = embedding.weight
    elif is_declared:
        names = {module: f"{name}.weight" for name, module in model.named_modules()}
        raise ExportError(
            f"config.json ties '{names[head]}' to '{names[embedding]}', but they differ in the checkpoint. Set "
            "'tie_word_embeddings' to false."
        )


def with_checkpoint(skeleton: Any, tensors: dict[str, Tensor]) -> Any:
    """A model like `skeleton`, which is on the meta device. transformers renames and joins the tensors as it needs."""
    _require_floats(tensors, skeleton)
    model, found = type(skeleton).from_pretrained(
        None,
        config=skeleton.config,
        state_dict=tensors,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    _require_fit(found)
    for name, parameter in model.named_parameters():
        require_finite(name, parameter)
    _settle_tie(model, is_declared=_is_tied(skeleton))
    return model


def randomize_weights(model: Any) -> None:
    """Seeded, and scaled so that every layer shows in the logits. Vectors stay near the family's initial values."""
    generator = torch.Generator().manual_seed(0)
    for parameter in filter(Tensor.is_floating_point, model.parameters()):
        if parameter.dim() > 1:
            parameter.data.normal_(0, parameter.shape[-1] ** -0.5, generator=generator)
        else:
            parameter.data.add_(torch.randn(parameter.shape, generator=generator, dtype=parameter.dtype), alpha=0.1)
