"""What a config of transformers says about the positions that its model can take."""

from typing import Any

from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from .context import CHANGING_FREQUENCIES, choose_context
from .settings import Settings

_CHANGING = ("dynamic", "longrope")


def _rope_settings(config: Any) -> list[Settings]:
    """One for the whole model, or one for each kind of layer, or none."""
    given = getattr(config, "rope_parameters", None) or {}
    groups = [given] if "rope_type" in given else [group for group in given.values() if isinstance(group, dict)]
    return [Settings(group, "config.json") for group in groups]


def trained_positions(config: Any) -> int | None:
    trained = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    return trained if isinstance(trained, int) and trained > 0 else None


def context_for(config: Any, asked: int | None) -> int:
    trained = reach = trained_positions(config)
    limits = {}
    for rope in _rope_settings(config):
        kind = rope.get("rope_type", "default")
        if kind != "default" and kind not in ROPE_INIT_FUNCTIONS:
            raise rope.unsupported("rope_type", f"These are: default, {', '.join(ROPE_INIT_FUNCTIONS)}.")
        if not trained:
            continue
        original = rope.count("original_max_position_embeddings", trained)
        if kind in _CHANGING:
            limits[CHANGING_FREQUENCIES] = original if kind == "longrope" else trained
        elif kind in ("linear", "yarn"):
            reach = max(trained, int(original * rope.number("factor", 1)))
    return choose_context(asked, reach, limits)


def fix_frequencies(model: Any) -> None:
    """Within the context they never change, so the model need not look at each call's positions to update them."""
    for module in model.modules():
        kinds = getattr(module, "rope_type", None)
        if isinstance(kinds, dict):
            module.rope_type = {layer: "default" if kind in _CHANGING else kind for layer, kind in kinds.items()}
        elif kinds in _CHANGING:
            module.rope_type = "default"
