"""Giving a decoder its weights, once they are known to fit it and the machine."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import nn

from ...errors import ExportError
from ...ir.deferred import computed
from ...runtime.host import installed_memory_bytes
from .architecture import Architecture
from .decoder import Decoder

log = logging.getLogger(__name__)

MISFIT_CURE = "Give the parameters that belong to this checkpoint."
FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_MOST_CACHE_BYTES = 15 * 2**30  # By default the runtime refuses a program that needs over 16 GiB.
_LEAST_OWN_BYTES, _MOST_OWN_BYTES = 500_000_000, 1_000_000_000  # For Python, PyTorch and the graphs.
_MOST_SHARE_OF_WEIGHTS = 1.5  # The weights in float32, their quantized form, and the statistics of their inputs.


@dataclass(frozen=True)
class Layout:
    """How a family of checkpoints names and orders its tensors."""

    layer: str
    """The start of a layer's names, with `{}` for its index."""
    names: Mapping[str, str]
    """For each role that `_parts` gives, the checkpoint's module."""
    derived: tuple[str, ...]
    """The ends of the names of tensors that follow from the parameters, and are passed over."""
    interleaved: bool = False
    """Whether RoPE pairs feature 2i with 2i + 1."""


@dataclass(frozen=True)
class _Part:
    """A tensor of the checkpoint. Those of one parameter are joined along their rows."""

    parameter: str
    name: str
    shape: tuple[int, ...]
    rotated: bool = False
    """Whether its rows are features that rotary position embeddings turn in pairs."""


def _parts(shape: Architecture, layout: Layout) -> Iterator[_Part]:
    def module(ours: str, theirs: str, *sizes: int, rotated: bool = False) -> Iterator[_Part]:
        yield _Part(f"{ours}.weight", f"{theirs}.weight", sizes, rotated)

    yield from module("embedding", layout.names["embedding"], shape.vocabulary, shape.width)
    for index in range(shape.layers):
        ours = f"layers.{index}"
        theirs = {role: layout.layer.format(index) + name for role, name in layout.names.items()}
        for role in ("attention_norm", "feed_forward_norm"):
            yield from module(f"{ours}.{role}", theirs[role], shape.width)
        for role, rows in zip("qkv", shape.qkv_widths, strict=True):
            qkv = f"{ours}.attention.qkv"
            yield from module(qkv, theirs[role], rows, shape.width, rotated=role != "v")
        sizes = shape.width, shape.qkv_widths[0]
        yield from module(f"{ours}.attention.output", theirs["output"], *sizes)
        for role in ("gate", "up"):
            gate_up = f"{ours}.feed_forward.gate_up"
            yield from module(gate_up, theirs[role], shape.hidden, shape.width)
        yield from module(f"{ours}.feed_forward.down", theirs["down"], shape.width, shape.hidden)
    yield from module("norm", layout.names["norm"], shape.width)
    if not shape.tied:
        yield from module("head", layout.names["head"], shape.vocabulary, shape.width)


def not_floats(name: str, tensor: torch.Tensor) -> ExportError:
    return ExportError(
        f"'{name}' is {str(tensor.dtype).removeprefix('torch.')} on {tensor.device}, not dense floats. "
        "Export the float checkpoint, with --quantize for smaller weights."
    )


def require_finite(name: str, tensor: torch.Tensor) -> None:
    if tensor.numel() and not torch.stack(torch.aminmax(tensor)).isfinite().all():
        raise ExportError(f"'{name}' holds a NaN or an infinity. Copy the checkpoint again, or use another.")


def _check_fit(tensors: Mapping[str, torch.Tensor], shape: Architecture, layout: Layout, origin: str) -> None:
    unused = {name for name in tensors if not name.endswith(layout.derived)}
    for part in _parts(shape, layout):
        if (tensor := tensors.get(part.name)) is None:
            raise ExportError(f"the checkpoint lacks '{part.name}', which {origin} calls for. {MISFIT_CURE}")
        if tensor.dtype not in FLOATS or tensor.layout != torch.strided or tensor.is_meta:
            raise not_floats(part.name, tensor)
        if tuple(tensor.shape) != part.shape:
            raise ExportError(
                f"'{part.name}' is {list(tensor.shape)} in the checkpoint, but {origin} makes it {list(part.shape)}. "
                f"{MISFIT_CURE}"
            )
        unused.discard(part.name)
    if unused:
        more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
        raise ExportError(f"the checkpoint has '{min(unused)}'{more}, for which {origin} has no place. {MISFIT_CURE}")


def require_memory(weight_bytes: int, cache_bytes: int = 0, context: int = 0) -> None:
    """Refuses what cannot fit. Once the context is known, it also warns of what may not."""
    if cache_bytes > _MOST_CACHE_BYTES:
        most = _MOST_CACHE_BYTES * context // cache_bytes
        raise ExportError(
            f"a cache for {context} tokens takes {cache_bytes:,} bytes, and the limit is "
            f"{_MOST_CACHE_BYTES:,}. Pass --max-context {most} or less."
        )
    needed = weight_bytes + 2 * cache_bytes + _LEAST_OWN_BYTES
    installed = installed_memory_bytes()
    if needed > installed:
        raise ExportError(
            f"export needs at least {needed:,} bytes for the weights in float32, the cache and itself, and this "
            f"machine has {installed:,}. Lower --max-context, or export on a larger machine."
        )
    to_quantize = int(_MOST_SHARE_OF_WEIGHTS * weight_bytes) + 2 * cache_bytes + _MOST_OWN_BYTES
    if context and to_quantize > installed:
        log.warning(
            f"Export may need up to {to_quantize:,} bytes if it quantizes, and more with --check. This machine has "
            f"{installed:,}."
        )


def _settle_tie(
    tensors: dict[str, torch.Tensor], shape: Architecture, layout: Layout, origin: str
) -> tuple[dict[str, torch.Tensor], Architecture]:
    """A tied checkpoint may have either tensor or both, and two that are equal are tied whatever is declared."""
    embedding, head = (f"{layout.names[role]}.weight" for role in ("embedding", "head"))
    rest = {name: tensor for name, tensor in tensors.items() if name != head}
    if head not in tensors:
        return tensors, shape
    if embedding not in tensors:
        return ({embedding: tensors[head], **rest} if shape.tied else tensors), shape
    first, second = tensors[embedding], tensors[head]
    if first.dtype == second.dtype and not (first.is_meta or second.is_meta) and torch.equal(first, second):
        return rest, dataclasses.replace(shape, tied=True)
    if shape.tied:
        raise ExportError(
            f"{origin} ties '{head}' to '{embedding}', but they differ in the checkpoint. Set 'tie_word_embeddings' "
            "to false."
        )
    return tensors, shape


def _as_float(part: _Part, tensor: torch.Tensor, shape: Architecture, layout: Layout) -> torch.Tensor:
    tensor = computed(tensor).detach().float()
    require_finite(part.name, tensor)
    if part.rotated and layout.interleaved:
        # Our decoder pairs feature i with i + head_dim / 2, so each head's even rows go before its odd ones.
        return tensor.unflatten(0, (-1, shape.head_dim // 2, 2)).transpose(1, 2).flatten(0, 2)
    return tensor


def assemble(shape: Architecture, parameters: Mapping[str, torch.Tensor]) -> Decoder:
    with torch.device("meta"):
        decoder = Decoder(shape)
    for name, buffer in [*decoder.named_buffers()]:
        if buffer.is_meta:
            owner, _, field = name.rpartition(".")
            setattr(decoder.get_submodule(owner), field, torch.zeros_like(buffer, device="cpu"))
    for name, tensor in parameters.items():
        owner, _, field = name.rpartition(".")
        setattr(decoder.get_submodule(owner), field, nn.Parameter(tensor, requires_grad=False))
    if shape.tied:
        decoder.head.weight = decoder.embedding.weight
    return decoder.eval()


def load_decoder(tensors: dict[str, torch.Tensor], shape: Architecture, layout: Layout, origin: str) -> Decoder:
    """`origin` names the file that `shape` came from."""
    tensors, shape = _settle_tie(tensors, shape, layout, origin)
    _check_fit(tensors, shape, layout, origin)
    require_memory(shape.weight_bytes, shape.cache_bytes, shape.context)
    grouped: dict[str, list[_Part]] = {}
    for part in _parts(shape, layout):
        grouped.setdefault(part.parameter, []).append(part)
    parameters = {}
    for name, parts in grouped.items():
        pieces = [_as_float(part, tensors[part.name], shape, layout) for part in parts]
        parameters[name] = torch.cat(pieces) if len(pieces) > 1 else pieces[0].contiguous()
    return assemble(shape, parameters)


def random_decoder(shape: Architecture) -> Decoder:
    """Seeded, and scaled so that every layer shows in the logits."""
    require_memory(shape.weight_bytes, shape.cache_bytes, shape.context)
    generator = torch.Generator().manual_seed(0)
    with torch.device("meta"):
        sizes = {name: parameter.shape for name, parameter in Decoder(shape).named_parameters()}
    parameters = {}
    for name, size in sizes.items():
        is_norm = len(size) == 1
        mean, deviation = (1.0, 0.1) if is_norm else (0.0, size[1] ** -0.5)
        parameters[name] = torch.empty(size, dtype=torch.float32).normal_(mean, deviation, generator=generator)
    return assemble(shape, parameters)
