#include "kernels/portable/elementwise.h"
#include "ukernels/microkernels.h"

namespace edgeling::kernels {
namespace {

template <class T>
T logistic(T x) {
  return 1 / (1 + math::exp(-x));
}

template <class T>
T shifted_relu6(T x) {
  return math::minimum(math::maximum(x + 3, T(0)), T(6));
}

// Takes the microkernel for float32 rows, where there is one.
template <class Function>
Status activate(Context& ctx, const Tensor& self, Activation kind, const Function& function, Tensor& out) {
  if (!ctx.has_microkernels() || out.dtype == DType::kFloat64) return map<kFloats>(ctx, out, function, self);
  struct Closure {
    const FloatKernels& kernels;
    Epilogue epilogue;
  } closure{ctx.microkernels().f32, {}};
  closure.epilogue.activation = kind;
  Formula formula;
  formula.closure = &closure;
  formula.float32 = [](const Row& row) {
    const Closure& own = *static_cast<const Closure*>(row.closure);
    own.kernels.activate(static_cast<const float*>(row.in[0]), static_cast<float*>(row.out), row.count, own.epilogue);
  };
  const Operand operand(self);
  return map_rows(ctx, formula, {&operand, 1}, out.dtype, out);
}

}  // namespace

Status relu(Context& ctx, const Tensor& self, Tensor& out) {
  return map<kNumbers>(ctx, out, [](auto x) { return x < 0 ? 0 : x; }, self);
}

Status leaky_relu(Context& ctx, const Tensor& self, Scalar negative_slope, Tensor& out) {
  const auto function = [slope = negative_slope.to_double()](auto x) {
    using T = decltype(x);
    return x * (x > 0 ? T(1) : T(slope));
  };
  return map<kFloats>(ctx, out, function, self);
}

Status elu(Context& ctx, const Tensor& self, Scalar alpha, Scalar scale, Scalar input_scale, Tensor& out) {
  const auto function = [a = alpha.to_double(), s = scale.to_double(), i = input_scale.to_double()](auto x) {
    using T = decltype(x);
    return x > 0 ? x * T(s) : math::expm1(x * T(i)) * T(a * s);
  };
  return map<kFloats>(ctx, out, function, self);
}

Status sigmoid(Context& ctx, const Tensor& self, Tensor& out) {
  return activate(ctx, self, Activation::kSigmoid, [](auto x) { return logistic(x); }, out);
}

Status tanh(Context& ctx, const Tensor& self, Tensor& out) {
  return activate(ctx, self, Activation::kTanh, [](auto x) { return math::tanh(x); }, out);
}

Status silu(Context& ctx, const Tensor& self, Tensor& out) {
  return activate(ctx, self, Activation::kSilu, [](auto x) { return x / (1 + math::exp(-x)); }, out);
}

Status hardsigmoid(Context& ctx, const Tensor& self, Tensor& out) {
  return activate(ctx, self, Activation::kHardSigmoid, [](auto x) { return shifted_relu6(x) / 6; }, out);
}

Status hardswish(Context& ctx, const Tensor& self, Tensor& out) {
  return activate(ctx, self, Activation::kHardSwish, [](auto x) { return x * shifted_relu6(x) / 6; }, out);
}

Status gelu(Context& ctx, const Tensor& self, Text approximate, Tensor& out) {
  const auto exact = [](auto x) { return x / 2 * (1 + math::erf(x * decltype(x)(0.70710678118654752440))); };
  const auto with_tanh = [](auto x) {
    using T = decltype(x);
    return x / 2 * (1 + math::tanh(T(0.79788456080286535588) * (x + T(0.044715) * x * x * x)));
  };
  if (approximate == "tanh") return activate(ctx, self, Activation::kGeluTanh, with_tanh, out);
  EL_REQUIRE(approximate == "none", "approximate is '{}', but must be 'none' or 'tanh'", approximate);
  return activate(ctx, self, Activation::kGelu, exact, out);
}

}  // namespace edgeling::kernels
