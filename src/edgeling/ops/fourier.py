"""The three transforms that torch.fft and torch.stft come down to."""

from .dtypes import COMPLEX, FLOATS
from .registry import declare
from .schema import Trait

_TRANSFORM = "Tensor self, int[] dim, int normalization"

declare(f"aten::_fft_r2c({_TRANSFORM}, bool onesided) -> Tensor", "fft_r2c", FLOATS)
declare(f"aten::_fft_c2r({_TRANSFORM}, SymInt last_dim_size) -> Tensor", "fft_c2r", COMPLEX)
declare(f"aten::_fft_c2c({_TRANSFORM}, bool forward) -> Tensor", "fft_c2c", COMPLEX, Trait.OURS)
declare("aten::_conj_physical(Tensor self) -> Tensor", "conj_physical")
