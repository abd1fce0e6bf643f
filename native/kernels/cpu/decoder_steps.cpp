// The elementwise steps of a language model's layers, each in one pass over a projection's result.
#include "kernels/cpu/heads.h"

namespace edgeling::kernels {
namespace {

constexpr int64_t kGrain = 8192;

void turn_halves(const float* x, const float* c, const float* s, int64_t features, float* y) {
  const int64_t half = features / 2;
  for (int64_t i = 0; i < half; ++i) y[i] = x[i] * c[i] - x[half + i] * s[i];
  for (int64_t i = half; i < features; ++i) y[i] = x[i] * c[i] + x[i - half] * s[i];
}

void turn_pairs(const float* x, const float* c, const float* s, int64_t features, float* y) {
  for (int64_t i = 0; i < features; i += 2) {
    y[i] = x[i] * c[i] - x[i + 1] * s[i];
    y[i + 1] = x[i + 1] * c[i + 1] + x[i] * s[i + 1];
  }
}

template <auto kTurn>
Status rotate(Context& ctx, const Tensor& input, int64_t first_head, int64_t heads, const Tensor& cos,
              const Tensor& sin, Tensor& out) {
  EL_REQUIRE(input.rank == 4, "the input has shape {}, with no heads", input);
  const int64_t batch = input.size(0);
  Heads from{}, to{};
  EL_TRY(read_heads(ctx, input, true, first_head, heads, batch, from));
  const int64_t tokens = from.tokens, features = from.features;
  EL_REQUIRE(features % 2 == 0 && cos.dtype == DType::kFloat32 && sin.dtype == DType::kFloat32 &&
                 cos.shape() == sin.shape() && cos.rank == 3 && (cos.size(0) == 1 || cos.size(0) == batch) &&
                 cos.size(1) == tokens && cos.size(2) == features,
             "the angles, {} and {}, do not fit {}", cos, sin, input);
  EL_TRY(ctx.resize(out, Shape::of(batch, tokens, heads, features)));
  EL_TRY(read_heads(ctx, out, true, 0, heads, batch, to));
  if (!ctx.ready()) return kOk;
  ctx.parallel_ranges(batch * tokens, ceil_div(kGrain, heads * features), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t b = row / tokens, token = row % tokens, angles = (cos.size(0) == 1 ? token : row) * features;
      const float *c = cos.as<float>() + angles, *s = sin.as<float>() + angles;
      for (int64_t head = 0; head < heads; ++head)
        kTurn(from.at(b, head, token), c, s, features, to.at(b, head, token));
    }
  });
  return kOk;
}

}  // namespace

Status rotate_halves(Context& ctx, const Tensor& input, int64_t first_head, int64_t heads, const Tensor& cos,
                     const Tensor& sin, Tensor& out) {
  return rotate<turn_halves>(ctx, input, first_head, heads, cos, sin, out);
}

Status rotate_pairs(Context& ctx, const Tensor& input, int64_t first_head, int64_t heads, const Tensor& cos,
                    const Tensor& sin, Tensor& out) {
  return rotate<turn_pairs>(ctx, input, first_head, heads, cos, sin, out);
}

Status gate(Context& ctx, const Tensor& input, int64_t activation, bool gate_first, Tensor& out) {
  EL_REQUIRE(input.rank > 0 && input.size(-1) % 2 == 0, "shape {} has no two halves", input);
  EL_REQUIRE(activation >= 0 && activation < static_cast<int64_t>(Activation::kCount) && out.dtype == input.dtype,
             "the activation is not valid");
  Shape shape = input.shape();
  const int64_t half = shape[shape.rank - 1] /= 2;
  EL_TRY(ctx.resize(out, shape));
  if (!ctx.ready() || half == 0) return kOk;
  Epilogue function;
  function.activation = static_cast<Activation>(activation);
  ctx.parallel_ranges(out.numel() / half, ceil_div(kGrain, half), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float *x = input.as<float>() + 2 * row * half, *other = gate_first ? x + half : x;
      float* y = out.as<float>() + row * half;
      ctx.microkernels().f32.activate(gate_first ? x : x + half, y, half, function);
      for (int64_t i = 0; i < half; ++i) y[i] *= other[i];
    }
  });
  return kOk;
}

}  // namespace edgeling::kernels
