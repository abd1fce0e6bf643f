"""Which of a recipe's settings apply to a node."""

from fnmatch import fnmatchcase

from torch.fx import Node

from ..errors import ExportError
from .operators import name_of, scopes
from .recipe import Recipe


def settings_for(node: Node, recipe: Recipe) -> Recipe | None:
    """None keeps the node in float."""
    for scope in reversed(scopes(node)):
        for key, override in reversed(list(recipe.modules.items())):
            if _names_scope(key, scope):
                return override
    for name, override in recipe.operators.items():
        if _names_operator(name, node):
            return override
    return recipe


def check_overrides(nodes: list[Node], recipe: Recipe) -> None:
    """Refuses a key that names nothing: the layer that it was meant for would be quantized in silence."""
    present = {scope for node in nodes for scope in scopes(node)}
    for key in recipe.modules:
        if not any(_names_scope(key, scope) for scope in present):
            raise ExportError(
                f"the recipe has settings for the module {key!r}, but the model runs no such module. "
                "Give a path or a class from `model.named_modules()`."
            )
    for name in recipe.operators:
        if not any(_names_operator(name, node) for node in nodes):
            known = ", ".join(sorted({name_of(node) for node in nodes} - {""}))
            raise ExportError(f"the recipe has settings for the operator {name!r}, but the model has only: {known}.")


def _names_scope(key: str | type, scope: tuple[str, str]) -> bool:
    path, kind = scope
    if isinstance(key, type):
        subclasses: list[type] = type.__subclasses__(key)
        return kind == f"{key.__module__}.{key.__qualname__}" or any(_names_scope(c, scope) for c in subclasses)
    return fnmatchcase(path, key)


def _names_operator(key: object, node: Node) -> bool:
    """Takes "linear", "aten.linear" and `torch.ops.aten.linear.default` alike."""
    return str(key).replace("::", ".").removeprefix("aten.").split(".")[0] == name_of(node)
