"""Pooling of images and volumes, channels first."""

from .dtypes import FLOATS, NUMBERS, DType
from .registry import declare
from .schema import Trait

for _n, _traits in ((2, Trait.NONE), (3, Trait.OURS)):
    _window = f"Tensor self, int[{_n}] kernel_size, int[{_n}] stride=[], int[{_n}] padding=0"
    declare(
        f"aten::max_pool{_n}d_with_indices({_window}, int[{_n}] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
        f"max_pool{_n}d_with_indices",
        NUMBERS,
        _traits,
    )
    declare(
        f"aten::avg_pool{_n}d({_window}, bool ceil_mode=False, bool count_include_pad=True,"
        " int? divisor_override=None) -> Tensor",
        f"avg_pool{_n}d",
        FLOATS | {DType.int64},
        _traits,
    )
    declare(
        f"aten::_adaptive_avg_pool{_n}d(Tensor self, SymInt[{_n}] output_size) -> Tensor",
        f"adaptive_avg_pool{_n}d",
        FLOATS,
        _traits,
    )
    declare(
        f"aten::adaptive_max_pool{_n}d(Tensor self, int[{_n}] output_size) -> (Tensor, Tensor)",
        f"adaptive_max_pool{_n}d",
        FLOATS,
        Trait.OURS,
    )
