"""The files of make_files.py, converted, beside ExecuTorch's runtime."""

import functools
import math
from pathlib import Path

import pytest
import torch
from harness import assert_matches, operators

import edgeling
from edgeling.format import read_program
from edgeling.models.stock.file import torch_dtype

portable_lib = pytest.importorskip("executorch.extension.pybindings.portable_lib")

FOLDER = Path(__file__).parent

# The SQNR of normal values that are rounded to 256 levels over six deviations, less 2 dB for a small sample's luck.
ONE_ROUNDING = -10 * math.log10((6 / 255) ** 2 / 12) - 2


@functools.cache
def captured(name):
    return edgeling.from_executorch(FOLDER / f"{name}.pte")


@functools.cache
def converted(name, target="cpu"):
    return edgeling.export(captured(name), target=target)


def largest_inputs(name):
    plan = read_program((FOLDER / f"{name}.pte").read_bytes()).program.plans[0]
    tensors = [plan.values[index].content for index in plan.inputs]
    return [torch.randn(tensor.sizes).to(torch_dtype(tensor.dtype)) for tensor in tensors]


def on_executorch(name, inputs):
    model = portable_lib._load_for_executorch(str(FOLDER / f"{name}.pte"))
    return [output.clone() for output in model.forward(inputs)]


def on_edgeling(name, inputs, target="cpu"):
    with edgeling.load(converted(name, target).buffer) as model:
        outputs = model(*inputs)
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def assert_agree(name, inputs, decibels=100, target="cpu"):
    assert_matches(on_edgeling(name, inputs, target), on_executorch(name, inputs), decibels=decibels)


def kernels(name):
    return [operator.partition("::")[2].partition(".")[0] for operator in operators(converted(name))]


@pytest.mark.parametrize("name", ["elementwise", "matrices", "images", "scalars", "transformer"])
def test_float32(name):
    assert_agree(name, largest_inputs(name))


# Three bits below each type's precision, since XNNPACK rounds after every node and we only at the end.
@pytest.mark.parametrize(("name", "decibels"), [("half", 48), ("bfloat16", 30)])
def test_16_bit_floats(name, decibels):
    assert_agree(name, largest_inputs(name), decibels)


def test_inputs_and_outputs_in_either_memory_format():
    x, y = largest_inputs("channels_last")
    assert_agree("channels_last", [x.contiguous(memory_format=torch.channels_last), y])


@pytest.mark.parametrize(("batch", "height"), [(2, 5), (4, 9), (3, 4)])
def test_dynamic_images(batch, height):
    assert_agree("dynamic_shapes", [torch.randn(batch, 3, height, 6)])


@pytest.mark.parametrize("tokens", [2, 5, 9])
def test_dynamic_sequences(tokens):
    assert_agree("dynamic_transformer", [torch.randn(2, tokens, 16), torch.randn(2, tokens)])


@pytest.mark.parametrize("name", ["transformer", "dynamic_transformer"])
def test_a_transformer_is_put_together_again(name):
    found = kernels(name)
    assert (found.count("attention"), found.count("normalize"), found.count("linear")) == (2, 2, 3)
    assert not {"bmm", "_softmax", "permute_copy", "gelu", "sigmoid", "mean"} & set(found)


def test_a_query_with_no_key_gives_zeros_and_not_nan():
    assert_agree("transformer", [torch.randn(2, 5, 16), -torch.ones(2, 5)])


@pytest.mark.parametrize("target", ["cpu", "portable"])
@pytest.mark.parametrize("name", ["int8_per_tensor", "int8_per_channel", "int8_in_parts"])
def test_static_int8_differs_by_a_rounding_at_most(name, target):
    inputs = largest_inputs(name)
    for ours, theirs in zip(on_edgeling(name, inputs, target), on_executorch(name, inputs), strict=True):
        step = theirs.unique().diff().min()  # of the output's levels
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1.01 * step.item())


@pytest.mark.parametrize("name", ["int8_per_tensor", "int8_per_channel", "int8_in_parts"])
def test_static_int8_runs_on_integer_kernels(name):
    found = kernels(name)
    assert "quantized_conv2d" in found and found.count("quantize") == 1
    assert not {"conv2d", "linear", "bitwise_xor"} & set(found)
    assert found.count("look_up") <= 1  # for the square, and none for ReLU6


def test_dynamic_int8():
    inputs = largest_inputs("dynamic_int8")
    (rows, image), (their_rows, their_image) = (
        on_edgeling("dynamic_int8", inputs),
        on_executorch("dynamic_int8", inputs),
    )
    assert_matches(rows, their_rows, decibels=50)  # An input that lies between two levels may go to either.
    assert_matches(image, their_image, decibels=ONE_ROUNDING)  # Our convolution does not round its input.
    assert {"quantize_rows", "quantized_linear"} <= set(kernels("dynamic_int8"))


@pytest.mark.parametrize("target", ["cpu", "portable"])
def test_four_bit_weights_are_read_exactly(target):
    assert_agree("int4", largest_inputs("int4"), decibels=50, target=target)  # as for dynamic int8


def test_four_bit_groups_stay_four_bits():
    assert {"quantized_grouped_linear", "quantized_linear"} <= set(kernels("int4"))
