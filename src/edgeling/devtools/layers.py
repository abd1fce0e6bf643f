"""A method's instructions, grouped into the layers of the model that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..format import records
from ..ir.sizes import FUNCTIONS
from .debug_record import MethodRecord, SourceNode

TOP_MODULE = "<model>"


@dataclass(frozen=True)
class Instruction:
    index: int
    operator: str
    nodes: Sequence[SourceNode]
    """In the order of execution. Empty without a record."""

    @property
    def principal(self) -> SourceNode | None:
        """The node that it is named for: a fused convolution goes by the convolution's module."""
        ranked = (
            [n for n in self.nodes if n.macs],
            [n for n in self.nodes if "quantize" not in n.operator],
            self.nodes,
        )
        return next((nodes[0] for nodes in ranked if nodes), None)

    @property
    def module(self) -> str | None:
        return self.principal.module or TOP_MODULE if self.principal else None

    @property
    def source(self) -> str | None:
        return f"{self.principal.file}:{self.principal.line}" if self.principal and self.principal.file else None


@dataclass
class Layer:
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def nodes(self) -> list[SourceNode]:
        return list({id(node): node for each in self.instructions for node in each.nodes}.values())


def list_instructions(plan: records.ExecutionPlan, record: MethodRecord | None) -> list[Instruction]:
    def operator(action: records.Action) -> str:
        if isinstance(action, records.KernelCall):
            return plan.operators[action.operator].name
        if isinstance(action, records.DelegateCall):
            return f"delegate::{plan.delegates[action.delegate].id}"
        return type(action).__name__

    return [
        Instruction(
            index, operator(each.action), [record.nodes[n] for n in record.instructions[index]] if record else ()
        )
        for index, each in enumerate(plan.chains[0].instructions)
    ]


def group_layers(instructions: Sequence[Instruction]) -> list[Layer]:
    """All that one node became is one layer, and so are neighbours from one line of one module."""
    by_node: dict[Any, Layer] = {}
    for each in instructions:
        by_node.setdefault(id(each.principal or each), Layer()).instructions.append(each)
    layers: list[Layer] = []
    for layer in sorted(by_node.values(), key=lambda layer: layer.instructions[-1].index):
        new, old = layer.instructions[0], layers[-1].instructions[0] if layers else None
        if old and new.module and (new.module, new.source) == (old.module, old.source):
            layers[-1].instructions += layer.instructions
        else:
            layers.append(layer)
    return layers


def count_macs(expression: Any, inputs: Sequence[Any]) -> Any:
    if not isinstance(expression, list):
        return expression
    function, *arguments = expression
    if function == "size":
        position, dim = arguments
        return int(inputs[position]) if dim < 0 else np.shape(inputs[position])[dim]
    try:
        return FUNCTIONS[function](*(count_macs(argument, inputs) for argument in arguments))
    except ArithmeticError:
        return 0
