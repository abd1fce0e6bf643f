"""Resizing and sampling of images, channels first."""

from .dtypes import FLOATS, DType
from .registry import declare
from .schema import Trait

_PIXELS = FLOATS | {DType.uint8}

declare(
    "aten::upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
    "upsample_nearest2d",
    out="vec_out",
)
declare(
    "aten::upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors)"
    " -> Tensor",
    "upsample_bilinear2d",
    _PIXELS,
    out="vec_out",
)
for _name, _traits in (
    ("_upsample_bilinear2d_aa", Trait.NONE),
    ("upsample_bicubic2d", Trait.OURS),
    ("_upsample_bicubic2d_aa", Trait.OURS),
):
    declare(
        f"aten::{_name}(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None,"
        " float? scales_w=None) -> Tensor",
        _name.lstrip("_"),
        _PIXELS,
        _traits,
    )

for _dims, _traits in ((2, Trait.NONE), (3, Trait.OURS)):
    declare(
        f"aten::grid_sampler_{_dims}d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode,"
        " bool align_corners) -> Tensor",
        "grid_sampler",
        FLOATS,
        _traits,
    )
