"""Which nodes MLX takes, and a region as its blob."""

from collections.abc import Mapping

from ...errors import ExportError
from ...ir import Graph, Node, Value
from ...partition import Blob, Usage
from . import indexing, layers, movement, norms, pointwise, pooling, reductions, resampling
from .arrays import Array, Buffer, cast, constant
from .blob import write_blob
from .call import DTYPES, LOWERINGS, Call, UnsupportedError

del indexing, layers, movement, norms, pointwise, pooling, reductions, resampling  # they fill LOWERINGS


def _leaf(value: Value) -> Array:
    return (
        Array.of(Buffer("input", value.dtype, value.shape)) if value.data is None else constant(value.data, value.name)
    )


def _lower(node: Node, arrays: Mapping[Value, Array], half: bool) -> list[Array]:
    """Results at the end may be missing."""
    results = LOWERINGS[node.operator.name](Call(node, arrays, half))
    return [results] if isinstance(results, Array) else list(results)


class Mlx:
    name = "apple"

    def obstacle(self, node: Node, usage: Usage) -> str | None:
        """Lowering is cheap, since no weight is touched before the blob is written. So it is simply tried."""
        if node.operator.name not in LOWERINGS:
            return "target apple lacks this operator"
        for value in (*node.inputs, node.output):
            is_number = value.data is not None and not value.data.is_complex() and value.shape == ()
            if value.dtype not in DTYPES and not is_number:
                return f"target apple does not compute in {value.dtype.name}"
            if 0 in value.shape:
                return "one of its tensors is empty"
        try:
            results = _lower(node, {value: _leaf(value) for value in node.inputs}, half=False)
        except UnsupportedError as error:
            return str(error)
        return "more than its first result is used" if any(map(usage.is_used, node.outputs[len(results) :])) else None

    def compile(self, graph: Graph, compile_specs: Mapping[str, bytes]) -> Blob:
        precision = compile_specs.get("precision", b"float16")
        if compile_specs.keys() - {"precision"} or precision not in (b"float16", b"float32"):
            raise ExportError(
                f"target 'apple' cannot take the compile specs {dict(compile_specs)}. Its only one is 'precision', "
                "which is b'float16' or b'float32'."
            )
        arrays = {value: _leaf(value) for value in graph.inputs}
        for node in graph.nodes:
            arrays |= {value: _leaf(value) for value in node.inputs if value not in arrays}
            arrays.update(zip(node.outputs, _lower(node, arrays, precision == b"float16"), strict=False))
        outputs = [cast(arrays[value], value.dtype).plain() for value in graph.outputs]
        return write_blob([arrays[value].buffer for value in graph.inputs], outputs)
