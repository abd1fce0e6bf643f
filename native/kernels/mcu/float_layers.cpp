// The layers that stay in float32. They sum in one order, so every processor gives the same bits.
#include "kernels/mcu/window.h"

namespace edgeling::kernels {
namespace {

float add_products(float sum, const float* a, const float* b, size_t depth) {
  for (size_t k = 0; k < depth; ++k) sum += a[k] * b[k];
  return sum;
}

bool are_floats(const Tensor& weight, const Tensor* bias, const Tensor& out) {
  return weight.dtype == DType::kFloat32 && out.dtype == DType::kFloat32 &&
         (!bias || (bias->dtype == DType::kFloat32 && bias->numel() == out.size(-1)));
}

}  // namespace

Status float_conv2d(Context& ctx, const Tensor& input, const Tensor& weight, const Tensor* bias, IntList kernel,
                    IntList stride, IntList padding, IntList dilation, int64_t groups, bool transposed, Tensor& out) {
  mcu::Window window;
  EL_TRY(window.read(ctx, input, kernel, stride, padding, dilation, transposed));
  EL_REQUIRE(window.suits(weight, groups), "weights of shape {} do not suit an input of shape {}", weight, input);
  EL_TRY(ctx.resize(out, window.result(weight.size(0))));
  EL_REQUIRE(are_floats(weight, bias, out), "its weights are not those of a float32 layer");
  if (!ctx.ready()) return kOk;
  const auto width = static_cast<int32_t>(weight.size(3)), columns = static_cast<int32_t>(weight.size(0));
  const int32_t share = columns / static_cast<int32_t>(groups);
  float* pixel = out.as<float>();
  window.for_each_pixel(input.as<float>(), [&](const float* image, int32_t line, int32_t column) {
    for (int32_t c = 0; c < columns; ++c) pixel[c] = bias ? bias->as<float>()[c] : 0.0f;
    const auto add_tap = [&](int32_t tap, int32_t at) {
      for (int32_t first = at, c = 0; c < columns; first += width) {
        for (const int32_t end = c + share; c < end; ++c) {
          const float* weights = weight.as<float>() + (c * window.taps() + tap) * width;
          pixel[c] = add_products(pixel[c], image + first, weights, static_cast<size_t>(width));
        }
      }
    };
    transposed ? window.for_each_transposed_tap(line, column, add_tap) : window.for_each_tap(line, column, add_tap);
    pixel += columns;
  });
  return kOk;
}

// [batch][rows][depth] by [batch][columns][depth].
Status float_matmul(Context& ctx, const Tensor& self, const Tensor& other, const Tensor* bias, Tensor& out) {
  EL_REQUIRE(self.rank == 3 && other.rank == 3 && self.size(0) == other.size(0) && self.size(2) == other.size(2),
             "shapes {} and {} cannot be multiplied", self, other);
  EL_TRY(ctx.resize(out, Shape::of(self.size(0), self.size(1), other.size(1))));
  EL_REQUIRE(are_floats(other, bias, out), "its operands are not float32");
  if (!ctx.ready() || !out.numel()) return kOk;
  const auto depth = static_cast<size_t>(self.size(2)), columns = static_cast<size_t>(other.size(1));
  const float *row = self.as<float>(), *matrix = other.as<float>();
  float* next = out.as<float>();
  for (int64_t n = 0; n < self.size(0); ++n, matrix += columns * depth) {
    for (int64_t r = 0; r < self.size(1); ++r, row += depth) {
      for (size_t c = 0; c < columns; ++c) {
        *next++ = add_products(bias ? bias->as<float>()[c] : 0.0f, row, matrix + c * depth, depth);
      }
    }
  }
  return kOk;
}

}  // namespace edgeling::kernels
