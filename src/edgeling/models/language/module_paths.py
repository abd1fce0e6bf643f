"""The paths by which a recipe may name the modules of a Llama-like model from Hugging Face.

They are transformers' own, under `model`. Those of our decoder, as `head` or `layers.0.attention`, serve too.
"""

from dataclasses import replace

from ...quantize.groupwise import GroupWise

_FIRST_PARTS = {"head": "model.lm_head", "embedding": "model.model.embed_tokens", "layers": "model.model.layers"}
_LATER_PARTS = {
    **{"attention": "self_attn", "qkv": "[qkv]_proj", "output": "o_proj"},
    **{"feed_forward": "mlp", "gate_up": "[gu]*_proj", "down": "down_proj"},
}


def _translated(path: str) -> str:
    first, *later = path.split(".")
    return ".".join([_FIRST_PARTS.get(first, first), *(_LATER_PARTS.get(part, part) for part in later)])


def with_transformers_paths(recipe: GroupWise) -> GroupWise:
    return replace(recipe, float_modules=[_translated(path) for path in recipe.float_modules])
