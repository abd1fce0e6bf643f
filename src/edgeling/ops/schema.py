"""What an operator is: its arguments and results, its name in a file, and its kernel."""

import ast
import enum
import re
from dataclasses import dataclass
from typing import Any

from .dtypes import ANY, DType


class Kind(enum.Enum):
    """The type of an argument or a result."""

    TENSOR = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    BOOL = enum.auto()
    SCALAR = enum.auto()
    STRING = enum.auto()
    DTYPE = enum.auto()
    PLACEMENT = enum.auto()  # memory format, layout, device or generator: always None in the IR
    TENSOR_LIST = enum.auto()
    OPTIONAL_TENSOR_LIST = enum.auto()
    INT_LIST = enum.auto()
    FLOAT_LIST = enum.auto()
    BOOL_LIST = enum.auto()


class Trait(enum.Flag):
    NONE = 0
    POINTWISE = enum.auto()
    """Each result element depends only on the broadcast elements at its own position."""
    WIDEN = enum.auto()
    """The runtime shows float16 and bfloat16 tensors to the kernel as float32."""
    PRIMITIVE = enum.auto()
    """Works on sizes and scalars only: it also runs at load, and a call lists no return value."""
    DATA_SIZED = enum.auto()
    """The results' sizes depend on tensor data."""
    OURS = enum.auto()
    """ExecuTorch's runtime has no kernel for it, so target `portable` must not write it."""


REQUIRED: Any = object()


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Kind
    optional: bool = False
    default: Any = REQUIRED
    mutated: bool = False


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    """As PyTorch prints the functional overload: `aten.add.Tensor`, `aten.relu.default`."""
    arguments: tuple[Argument, ...]
    """Those of the overload that a file names, less its outputs."""
    results: tuple[Kind, ...]
    file_name: str
    """As `aten::add.out`."""
    kernel: str | None = None
    """The C++ function, or None for an operator that must be lowered to others."""
    dtypes: frozenset[DType] = ANY
    """What the first tensor argument may hold, or the first result where there is no such argument."""
    traits: Trait = Trait.NONE
    unused: frozenset[str] = frozenset()
    """Arguments that the kernel does not receive."""
    overwrites: tuple[str, ...] = ()
    """Arguments whose memory the first result may take, when it has the same type and they are dead afterwards."""

    def __repr__(self) -> str:
        return self.name


_KINDS = {
    "Tensor": Kind.TENSOR,
    "int": Kind.INT,
    "SymInt": Kind.INT,
    "float": Kind.FLOAT,
    "SymFloat": Kind.FLOAT,
    "bool": Kind.BOOL,
    "SymBool": Kind.BOOL,
    "Scalar": Kind.SCALAR,
    "str": Kind.STRING,
    "ScalarType": Kind.DTYPE,
    "MemoryFormat": Kind.PLACEMENT,
    "Layout": Kind.PLACEMENT,
    "Device": Kind.PLACEMENT,
    "Generator": Kind.PLACEMENT,
    "Tensor[]": Kind.TENSOR_LIST,
    "Tensor?[]": Kind.OPTIONAL_TENSOR_LIST,
    "int[]": Kind.INT_LIST,
    "SymInt[]": Kind.INT_LIST,
    "float[]": Kind.FLOAT_LIST,
    "bool[]": Kind.BOOL_LIST,
}
_SCHEMA = re.compile(r"(?P<name>\w+::\w+)(?:\.(?P<overload>\w+))?\((?P<arguments>.*?)\) -> (?P<results>[^>]*)")
_ALIAS = re.compile(r"(?<=Tensor)\([a-z]!?(?: -> \*)?\)")
_COMMA = re.compile(r",\s*(?![^\[]*\])")


def _parse_argument(text: str) -> Argument:
    declaration, _, default_text = text.partition("=")
    type_text, _, name = declaration.strip().partition(" ")
    mutated = type_text.startswith("Tensor!")
    length = re.search(r"\[(\d+)\]", type_text)
    plain = re.sub(r"\[\d+\]", "[]", type_text).replace("!", "").removesuffix("?")
    if plain not in _KINDS:
        raise ValueError(f"the type {type_text} cannot be stored in a file")
    default = REQUIRED
    if default_text:
        try:
            default = ast.literal_eval(default_text)
        except ValueError:  # a named constant, such as contiguous_format
            default = None
        if length and isinstance(default, int):
            default = [default] * int(length[1])
    return Argument(name, _KINDS[plain], type_text.endswith("?"), default, mutated)


def parse(schema: str, *, out: str | None = "out", **properties: Any) -> Operator:
    """Read a schema in PyTorch's notation. `out` is the overload that files name; None keeps the schema's own."""
    match = _SCHEMA.fullmatch(_ALIAS.sub(lambda alias: "!" if "!" in alias[0] else "", schema))
    if match is None:
        raise ValueError(f"not an operator schema: {schema}")
    arguments = [text for text in _COMMA.split(match["arguments"]) if text not in ("", "*")]
    results = [text for text in _COMMA.split(match["results"].strip("()")) if text]
    stored = match["overload"] if out is None else out
    return Operator(
        name=f"{match['name'].replace('::', '.')}.{match['overload'] or 'default'}",
        arguments=tuple(_parse_argument(text) for text in arguments),
        results=tuple(_parse_argument(text).kind for text in results),
        file_name=f"{match['name']}.{stored}" if stored else match["name"],
        **properties,
    )
