"""The tables of an ExecuTorch program (ET12), and of the signature that docs/format.md describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from .tables import Float64, Int8, Int32, Int64, UInt8, UInt32, UInt64, Union

STATIC, DYNAMIC_BOUND = 0, 1


@dataclass(frozen=True)
class Allocation:
    memory_id: UInt32 = 0
    offset_low: UInt32 = 0
    offset_high: UInt32 = 0

    @property
    def offset(self) -> int:
        return self.offset_high << 32 | self.offset_low


@dataclass(frozen=True)
class TensorInfo:
    mutable_data_segment: UInt64 = 0
    name: str | None = None
    location: Int8 = 0


@dataclass(frozen=True)
class Tensor:
    dtype: Int8 = 0
    storage_offset: Int32 = 0
    sizes: tuple[Int32, ...] = ()
    dim_order: tuple[UInt8, ...] = ()
    requires_grad: bool = False
    data_index: UInt32 = 0
    """Into the constant offsets or, if the tensor has an allocation, the mutable ones. 0 is no data."""
    allocation: Allocation | None = None
    layout: Int8 = 0
    dynamism: Int8 = STATIC
    info: TensorInfo | None = None


@dataclass(frozen=True)
class Null:
    pass


@dataclass(frozen=True)
class Int:
    value: Int64 = 0


@dataclass(frozen=True)
class Bool:
    value: bool = False


@dataclass(frozen=True)
class Double:
    value: Float64 = 0.0


@dataclass(frozen=True)
class String:
    value: str = ""


@dataclass(frozen=True)
class IntList:
    items: tuple[Int64, ...] = ()
    """Indices of values."""


@dataclass(frozen=True)
class DoubleList:
    items: tuple[Float64, ...] = ()


@dataclass(frozen=True)
class BoolList:
    items: tuple[bool, ...] = ()


@dataclass(frozen=True)
class TensorList:
    items: tuple[Int32, ...] = ()


@dataclass(frozen=True)
class OptionalTensorList:
    items: tuple[Int32, ...] = ()
    """-1 is None."""


Content = (
    Null | Int | Bool | Double | Tensor | String | IntList | DoubleList | BoolList | TensorList | OptionalTensorList
)


@dataclass(frozen=True)
class Value:
    content: Annotated[Content, Union(Content.__args__)]


@dataclass(frozen=True)
class Operator:
    name: str = ""
    overload: str = ""

    def __str__(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name


@dataclass(frozen=True)
class KernelCall:
    operator: Int32 = 0
    arguments: tuple[Int32, ...] = ()


@dataclass(frozen=True)
class DelegateCall:
    delegate: Int32 = 0
    arguments: tuple[Int32, ...] = ()


@dataclass(frozen=True)
class Move:
    source: Int32 = 0
    target: Int32 = 0


@dataclass(frozen=True)
class JumpFalse:
    condition: Int32 = 0
    destination: Int32 = 0


@dataclass(frozen=True)
class Free:
    value: Int32 = 0


Action = KernelCall | DelegateCall | Move | JumpFalse | Free


@dataclass(frozen=True)
class Instruction:
    action: Annotated[Action, Union(Action.__args__)]


@dataclass(frozen=True)
class Chain:
    inputs: tuple[Int32, ...] = ()
    outputs: tuple[Int32, ...] = ()
    instructions: tuple[Instruction, ...] = ()


@dataclass(frozen=True)
class DataReference:
    in_segment: bool = False
    index: UInt32 = 0


@dataclass(frozen=True)
class CompileSpec:
    key: str = ""
    value: bytes = b""


@dataclass(frozen=True)
class Delegate:
    id: str = ""
    data: DataReference | None = None
    compile_specs: tuple[CompileSpec, ...] = ()


@dataclass(frozen=True)
class ContainerMetadata:
    inputs: str = ""
    outputs: str = ""


@dataclass(frozen=True)
class PlanOutline:
    name: str = ""
    containers: ContainerMetadata | None = None


@dataclass(frozen=True)
class ExecutionPlan(PlanOutline):
    values: tuple[Value, ...] = ()
    inputs: tuple[Int32, ...] = ()
    outputs: tuple[Int32, ...] = ()
    chains: tuple[Chain, ...] = ()
    operators: tuple[Operator, ...] = ()
    delegates: tuple[Delegate, ...] = ()
    arena_sizes: tuple[Int64, ...] = ()
    """By memory id. Slot 0 is reserved."""


@dataclass(frozen=True)
class InlineData:
    data: bytes = b""


@dataclass(frozen=True)
class Segment:
    offset: UInt64 = 0
    size: UInt64 = 0


@dataclass(frozen=True)
class Subsegments:
    segment: UInt32 = 0
    offsets: tuple[UInt64, ...] = ()
    """Slot 0 is reserved."""


@dataclass(frozen=True)
class NamedData:
    key: str = ""
    segment: UInt32 = 0


@dataclass(frozen=True)
class ProgramOutline:
    """A Program with only the first fields of its plans, which is quick to read."""

    version: UInt32 = 0
    plans: tuple[PlanOutline, ...] = ()
    inline_constants: tuple[InlineData, ...] = ()
    inline_delegate_data: tuple[InlineData, ...] = ()
    segments: tuple[Segment, ...] = ()
    constants: Subsegments | None = None
    mutable_data: tuple[Subsegments, ...] = ()
    named_data: tuple[NamedData, ...] = ()


@dataclass(frozen=True)
class Program(ProgramOutline):
    plans: tuple[ExecutionPlan, ...] = ()


@dataclass(frozen=True)
class Dim:
    dim: Int32 = 0
    symbol: Int32 = 0
    scale: Int64 = 0
    offset: Int64 = 0


@dataclass(frozen=True)
class Input:
    name: str = ""
    dims: tuple[Dim, ...] = ()


@dataclass(frozen=True)
class Symbol:
    min: Int64 = 0
    max: Int64 = 0


@dataclass(frozen=True)
class Assertion:
    instruction: Int32 = 0
    message: str = ""


@dataclass(frozen=True)
class Method:
    inputs: tuple[Input, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    assertions: tuple[Assertion, ...] = ()


@dataclass(frozen=True)
class Signature:
    methods: tuple[Method, ...] = ()
