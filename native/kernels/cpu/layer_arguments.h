// Checks the arguments of the fused operators, and turns them into a Layer.
#pragma once

#include "kernels/cpu/layer.h"

namespace edgeling::kernels {

// Each list has a value for y and one for x. Padding is top, left, bottom, right.
struct WindowArguments {
  IntList kernel, stride, padding, dilation;
};

// `parameters` are slope, low and high, and for integers then residual_scale, out_scale and out_offset.
struct WeightArguments {
  const Tensor& weight;
  const Tensor& bias;
  int64_t activation;
  FloatList parameters;
  // Null for floats.
  const Tensor* scales = nullptr;
  const Tensor* weight_sums = nullptr;
  int64_t zero_point = 0;
};

Status read_input(Context& ctx, const Tensor& input, Layer& layer);

// Sets the window and the output's height and width, from the input's.
Status read_window(Context& ctx, const WindowArguments& arguments, Layer& layer);

// Sets the weights, the output's channels and the epilogue's arithmetic. The groups and the window come first.
Status read_weights(Context& ctx, const WeightArguments& arguments, bool depthwise, Layer& layer);

// Sizes the result, and points the epilogue at it.
Status read_result(Context& ctx, const Tensor* residual, const Shape& shape, Tensor& out, Layer& layer);

// The bounds of a result in bytes must be bytes.
Status check_byte_range(Context& ctx, double low, double high);

}  // namespace edgeling::kernels
