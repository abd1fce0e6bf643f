"""The kernels give the very bits of PyTorch's reference. Target `portable` keeps the operators as they are."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from ops.functions import agree

quantized = torch.ops.quantized_decomposed
RANGES = {
    torch.int8: (-127, 127),
    torch.uint8: (0, 255),
    torch.int16: (-32768, 32767),
    torch.uint16: (0, 65535),
    torch.int32: (-(2**20), 2**20),
}


def awkward(scale, *shape):
    """Values at and beside the ties between steps, and some beyond the range."""
    steps = torch.randint(-600, 600, shape) / 2 * torch.randint(1, 3, shape) ** 8
    return (steps * scale * (1 + torch.randint(-1, 2, shape) * 2.0**-23)).float()


@pytest.mark.parametrize("dtype", RANGES, ids=str)
def test_per_tensor(dtype):
    def round_trip(x, scale, zero_point):
        results = []
        for overload, parameters in (("default", (0.0173, 3)), ("tensor", (scale, zero_point))):
            q = getattr(quantized.quantize_per_tensor, overload)(x, *parameters, *RANGES[dtype], dtype)
            results += q, getattr(quantized.dequantize_per_tensor, overload)(q, *parameters, *RANGES[dtype], dtype)
        return results

    parameters = torch.tensor([0.0173], dtype=torch.float64), torch.tensor([9])
    agree(round_trip, awkward(0.0173, 5000), *parameters, exactly=True, target="portable")


@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_per_channel(axis, scale_dtype):
    def round_trip(x, scales, zero_points):
        q = quantized.quantize_per_channel(x, scales, zero_points, axis, -127, 127, torch.int8)
        back = [
            quantized.dequantize_per_channel(q, scales, z, axis, -127, 127, torch.int8) for z in (zero_points, None)
        ]
        return q, back

    scales = torch.linspace(0.01, 0.3, 17, dtype=scale_dtype)
    x = awkward(scales[:, None, None], 17, 17, 17).movedim(0, axis)
    agree(round_trip, x, scales, torch.arange(17) - 8, exactly=True, target="portable")


def test_parameters_chosen_at_run_time():
    def per_tensor(x):
        parameters = quantized.choose_qparams.tensor(x, 0, 255, 2.0**-12, torch.uint8)
        return parameters, quantized.quantize_per_tensor.tensor(x, *parameters, 0, 255, torch.uint8)

    def per_token(x):
        parameters = quantized.choose_qparams_per_token_asymmetric(x, torch.int8)
        q = quantized.quantize_per_token(x, *parameters, -128, 127, torch.int8)
        return parameters, q, quantized.dequantize_per_token(q, *parameters, -128, 127, torch.int8, torch.float32)

    x = torch.randn(2, 40, 100)
    inputs = [x, x.abs() + 1, -x.abs(), x * 0]
    agree(lambda inputs: [(per_tensor(x), per_token(x)) for x in inputs], inputs, exactly=True, target="portable")
