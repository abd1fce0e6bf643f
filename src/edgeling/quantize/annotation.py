"""Writes a placement onto the graph as torchao's PT2E annotations."""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import quantizer as pt2e

from .observers import ActivationObserver, TokenObserver, WeightObserver
from .operators import argument, is_frozen, is_transposed, operands
from .placement import Placement
from .recipe import Activations, Recipe

ANNOTATION = "quantization_annotation"


class PlacementQuantizer(pt2e.Quantizer):
    def __init__(self, placement: Placement, recipe: Recipe) -> None:
        super().__init__()
        self.placement, self.recipe = placement, recipe

    def annotate(self, model: GraphModule) -> GraphModule:
        placement = self.placement
        for node in model.graph.nodes:
            inputs: dict[Node, Any] = {}
            if node in placement.inputs:
                inputs = dict.fromkeys(operands(node), self._spec(placement.inputs[node]))
            if node in placement.layers:
                inputs |= _parameter_specs(node, placement.layers[node])
            output = placement.outputs.get(node)
            if inputs or output:
                node.meta[ANNOTATION] = pt2e.QuantizationAnnotation(inputs, self._spec(output), _annotated=True)
        return model

    def validate(self, model: GraphModule) -> None:
        """The placement has no way to be invalid."""

    def _spec(self, form: Activations | Node | None) -> Any:
        if not isinstance(form, Activations):
            return form and pt2e.SharedQuantizationSpec(form)
        if form.dynamic:
            return pt2e.QuantizationSpec(torch.int8, TokenObserver, is_dynamic=True)
        may_be_dynamic = form.dynamic is None and self.recipe.fuse
        return _spec_of(ActivationObserver.with_args(activations=form, may_be_dynamic=may_be_dynamic))


def _spec_of(make: Any) -> pt2e.QuantizationSpec:
    """torchao lets users of one tensor share an observer where these fields agree."""
    sample = make()
    return pt2e.QuantizationSpec(sample.dtype, make, sample.quant_min, sample.quant_max, sample.qscheme, sample.ch_axis)


def _parameter_specs(layer: Node, settings: Recipe) -> dict[Node, Any]:
    x, weight, bias = operands(layer)[0], argument(layer, "weight"), argument(layer, "bias")
    axis = int(is_transposed(layer))
    specs: dict[Node, Any] = {weight: _spec_of(WeightObserver.with_args(weights=settings.weights, axis=axis))}
    if settings.int32_bias and is_frozen(bias) and not settings.activations.dynamic:
        # In a grouped transposed convolution, the groups share the scales along axis 1.
        repeats = argument(layer, "groups") if axis and settings.weights.per_channel else 1

        def derive(observers: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
            scale = (observers[0].calculate_qparams()[0] * observers[1].calculate_qparams()[0]).repeat(repeats)
            return scale, torch.zeros_like(scale, dtype=torch.int32)

        limits = torch.iinfo(torch.int32)
        scheme = (
            (torch.per_channel_symmetric, 0) if settings.weights.per_channel else (torch.per_tensor_symmetric, None)
        )
        specs[bias] = pt2e.DerivedQuantizationSpec(
            [(x, layer), (weight, layer)], derive, torch.int32, limits.min, limits.max, *scheme
        )
    return specs
