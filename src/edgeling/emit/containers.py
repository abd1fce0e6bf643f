"""How inputs and outputs nest, in the notation that ExecuTorch's tools read: PyTorch's serialized TreeSpec."""

import json
from collections.abc import Mapping
from typing import Any

from ..format import records


def _spec(tree: Mapping[str, Any] | None) -> dict[str, Any]:
    if tree is None:
        return {"type": None, "context": None, "children_spec": []}
    kind = {"record": "dict", "namedtuple": "tuple"}.get(tree["kind"], tree["kind"])
    context = json.dumps(tree["keys"] if kind == "dict" else None)
    return {"type": f"builtins.{kind}", "context": context, "children_spec": list(map(_spec, tree["children"]))}


def container_metadata(interface: Mapping[str, Any]) -> records.ContainerMetadata:
    positional = {"kind": "tuple", "children": list(interface["parameters"].values())}
    call = {"kind": "tuple", "children": [positional, {"kind": "dict", "keys": [], "children": []}]}
    return records.ContainerMetadata(*(json.dumps([1, _spec(tree)]) for tree in (call, interface["result"])))
