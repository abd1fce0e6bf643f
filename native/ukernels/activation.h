// Activations on one vector, to a few units in the last place. Each keeps NaN, and treats infinity as PyTorch does.
#pragma once

#include "simd/simd.h"
#include "ukernels/microkernels.h"

namespace edgeling {
namespace {

constexpr int kPanelVectors = kPanel / kLanes;
constexpr float kInfinity = __builtin_inff();

// Coefficients start with the constant term.
EL_INLINE F polynomial(F, float last) { return splat(last); }
template <class... Rest>
EL_INLINE F polynomial(F x, float first, Rest... rest) {
  return fma(polynomial(x, rest...), x, splat(first));
}

// Adding this rounds to an integer n, and leaves n + 127 in the low bits: the exponent field of 2^n.
constexpr float kRounder = 0x1.8p23f + 127;

EL_INLINE F power_of_two(F rounded) {
  typedef uint32_t U __attribute__((vector_size(sizeof(F))));
  return (F)((U)rounded << 23);
}

// exp(x) = power * (1 + rest), for x <= 0. Below about -87.7, power is exactly 0.
struct Exponential {
  F power, rest;

  EL_INLINE explicit Exponential(F x) {
    x = at_least(x, splat(-88.0f));
    const F rounded = fma(x, splat(1.44269504f), splat(kRounder)), n = rounded - kRounder;
    const F r = fma(n, splat(-1.42860677e-6f), fma(n, splat(-0.693145752f), x));
    power = power_of_two(rounded);
    rest = fma(r * r, polynomial(r, 0.499992304f, 0.166671151f, 0.0418903152f, 0.00831252364f), r);
  }

  EL_INLINE F value() const { return fma(power, rest, power); }
  EL_INLINE F minus_one() const { return fma(power, rest, power - 1.0f); }
};

EL_INLINE F sigmoid(F x) {
  const F e = Exponential(-magnitude(x)).value();
  return select(x < 0.0f, e, splat(1.0f)) / (e + 1.0f);
}

EL_INLINE F hyperbolic_tangent(F x) {
  const F e = Exponential(-2.0f * magnitude(x)).minus_one();
  return (F)((I)magnitude(e / (e + 2.0f)) | ((I)x & INT32_MIN));
}

// The normal distribution's tail beyond |x| is 2^p(|x|), within 7e-7. The polynomial falls for ever, to 2^-127 = 0.
EL_INLINE F gelu(F x) {
  const F p = polynomial(magnitude(x), -1.00000185f, -1.1510521f, -0.459413948f, -0.0523433643f, 0.00728242844f,
                         -0.000500266742f);
  const F exponent = at_least(p, splat(-127.0f)), rounded = exponent + kRounder, r = exponent - (rounded - kRounder);
  const F tail = power_of_two(rounded) *
                 polynomial(r, 1.0f, 0.693146978f, 0.240222419f, 0.055507338f, 0.00967152224f, 0.00132647424f);
  return x * select(x < 0.0f, tail, 1.0f - tail);
}

EL_INLINE F hard_sigmoid(F x) { return clamp(x + 3.0f, F{}, splat(6.0f)) * (1.0f / 6); }

// Calls body(function), with the activation as a function of one vector.
template <class Body>
EL_INLINE void with_activation(const Epilogue& epilogue, Body body) {
  const F low = splat(epilogue.low), high = splat(epilogue.high), slope = splat(epilogue.slope);
  switch (epilogue.activation) {
    case Activation::kLeakyRelu: return body([=](F x)
  EL_LAMBDA { return select(x > 0.0f, x, x * slope); });
    case Activation::kHardSwish: return body([](F x) EL_LAMBDA { return x * hard_sigmoid(x); });
    case Activation::kHardSigmoid: return body([](F x) EL_LAMBDA { return hard_sigmoid(x); });
    case Activation::kSilu: return body([](F x) EL_LAMBDA { return x * sigmoid(x); });
    case Activation::kSigmoid: return body([](F x) EL_LAMBDA { return sigmoid(x); });
    case Activation::kTanh: return body([](F x) EL_LAMBDA { return hyperbolic_tangent(x); });
    case Activation::kGelu: return body([](F x) EL_LAMBDA { return gelu(x); });
    case Activation::kGeluTanh:
      return body([](F x) EL_LAMBDA { return x * sigmoid(x * polynomial(x * x, 1.59576912f, 0.0713548163f)); });
    default: return body([=](F x) EL_LAMBDA { return clamp(x, low, high); });
  }
}

}  // namespace
}  // namespace edgeling
