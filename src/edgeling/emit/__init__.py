"""Lowered methods as a .pte file: instructions, a memory plan, and Edgeling's extras."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import ExportError
from ..format import MANIFEST_KEY, SIGNATURE_KEY, records
from ..format.container import stream_program
from ..format.spool import Spool, keep
from ..format.tables import encode
from ..ir import Method, Origin
from .containers import container_metadata
from .instructions import Emitter
from .ownership import hand_over_state
from .signature import method_signature
from .stored import StoredData

__all__ = ["emit_program"]

_MANIFEST_VERSION = 1


def emit_program(
    methods: Sequence[Method],
    target: str,
    metadata: Mapping[str, Any],
    *,
    stock: bool,
    named_data: Mapping[str, bytes] | None = None,
) -> tuple[bytes | Spool, dict[str, list[tuple[Origin, ...]]]]:
    """The file, and for each method the origins of its instructions."""
    for key, data in (named_data or {}).items():
        if not (isinstance(key, str) and isinstance(data, bytes)) or key in (SIGNATURE_KEY, MANIFEST_KEY):
            raise ExportError(
                f"named_data has {key!r} for a {type(data).__name__}. Give bytes, under a name of your own."
            )
    stored = StoredData()
    emitters = [Emitter(stored, stock) for _ in methods]
    graphs = hand_over_state([method.graph for method in methods])
    ports = [emitter.method(graph) for emitter, graph in zip(emitters, graphs, strict=True)]
    plans, signatures, origins = [], [], {}
    for method, emitter, (inputs, outputs) in zip(methods, emitters, ports, strict=True):
        arenas: tuple[int, ...] = (0, emitter.assembly.plan_memory())  # the format leaves arena 0 unused
        if stored.has_state:
            arenas += (stored.state_bytes,)
        fields = {"inputs": tuple(inputs), "outputs": tuple(outputs), **emitter.assembly.plan_fields()}
        containers = container_metadata(method.interface)
        plans.append(records.ExecutionPlan(method.name, containers, arena_sizes=arenas, **fields))
        signatures.append(method_signature(method.graph, emitter.assertions))
        origins[method.name] = emitter.assembly.origins
    interfaces = [{"name": method.name, **method.interface} for method in methods]
    manifest = {"version": _MANIFEST_VERSION, "target": target, "methods": interfaces, "metadata": metadata}
    named_data = {
        **(named_data or {}),
        SIGNATURE_KEY: bytes(encode(records.Signature(tuple(signatures)))),
        MANIFEST_KEY: json.dumps(manifest, separators=(",", ":")).encode(),
    }
    blobs = list(stored.inline_blobs), list(stored.segment_blobs)
    size, chunks = stream_program(plans, stored.constants, stored.initial_values, named_data, *blobs)
    return keep(size, chunks), origins
