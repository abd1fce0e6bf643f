"""Softmax and the normalization layers."""

from .dtypes import FLOATS
from .registry import declare

for _name in ("softmax", "log_softmax"):
    declare(
        f"aten::_{_name}(Tensor self, int dim, bool half_to_float) -> Tensor",
        _name,
        FLOATS,
        unused=["half_to_float"],
        overwrites=["self"],
    )
declare("aten::glu(Tensor self, int dim=-1) -> Tensor", "glu", FLOATS)

_AFFINE = "Tensor? weight, Tensor? bias"
_RUNNING = "Tensor running_mean, Tensor running_var"
_RESULTS = "(Tensor, Tensor, Tensor)"

declare(
    f"aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, {_AFFINE}, float eps) -> {_RESULTS}",
    "native_layer_norm",
    FLOATS,
    overwrites=["input"],
)
declare(
    f"aten::native_group_norm(Tensor input, {_AFFINE}, SymInt N, SymInt C, SymInt HxW, int group, float eps)"
    f" -> {_RESULTS}",
    "native_group_norm",
    FLOATS,
    unused=["N", "C", "HxW"],
    overwrites=["input"],
)
declare(
    f"aten::_native_batch_norm_legit_no_training(Tensor input, {_AFFINE}, {_RUNNING}, float momentum, float eps)"
    f" -> {_RESULTS}",
    "batch_norm",
    FLOATS,
    unused=["momentum"],
    overwrites=["input"],
)
declare(
    f"aten::_native_batch_norm_legit(Tensor input, {_AFFINE}, {_RUNNING}, bool training, float momentum, float eps)"
    f" -> {_RESULTS}",
    "batch_norm",
    FLOATS,
    unused=["momentum"],
)
declare(
    f"aten::_native_batch_norm_legit.no_stats(Tensor input, {_AFFINE}, bool training, float momentum, float eps)"
    f" -> {_RESULTS}",
    "batch_norm_no_stats",
    FLOATS,
    out="no_stats_out",
    unused=["training", "momentum"],
)
