// Float kernels on contiguous rows: elementwise arithmetic, softmax and the norms.
#pragma once

#include "ukernels/float_epilogue.h"
#include "ukernels/reduce.h"

namespace edgeling {
namespace {

void activate(const float* x, float* y, int64_t count, const Epilogue& activation) {
  if (count > 0) activate_rows(x, y, count, 1, count, activation);
}

void arithmetic(Arithmetic kind, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
                int64_t count) {
  if (count <= 0) return;
  const F first_a = splat(*a), first_b = splat(*b);
  const auto apply = [=](auto function)
  EL_LAMBDA {
    for_vectors(count, [=](int64_t i, auto lanes) EL_LAMBDA {
      store(y + i, function(a_step ? load(a + i, lanes) : first_a, b_step ? load(b + i, lanes) : first_b), lanes);
    });
  };
  switch (kind) {
    case Arithmetic::kAdd: return apply([](F p, F q) { return p + q; });
    case Arithmetic::kSubtract: return apply([](F p, F q) { return p - q; });
    case Arithmetic::kMultiply: return apply([](F p, F q) { return p * q; });
    case Arithmetic::kDivide: return apply([](F p, F q) { return p / q; });
  }
}

float exponentiate(const float* x, float scale, const float* mask, float* y, int64_t count) {
  const F factor = splat(scale);
  const auto term = [=](int64_t i, auto lanes) EL_LAMBDA {
    return mask ? fma(load(x + i, lanes), factor, load(mask + i, lanes)) : load(x + i, lanes) * factor;
  };
  // A NaN may be missed here, but it makes the sum NaN.
  F most = reduce_row(count, -kInfinity, term, [](F a, F b) EL_LAMBDA { return at_least(a, b); });
  if (most[0] == -kInfinity) most = F{};
  return sum_row(count, [=](int64_t i, auto lanes) EL_LAMBDA {
    const F e = Exponential(term(i, lanes) - most).value();
    store(y + i, e, lanes);
    return e;
  })[0];
}

void normalize(const float* x, const float* weight, const float* bias, float epsilon, bool centered, float* y,
               int64_t count, float* statistics) {
  const float size = static_cast<float>(count);
  const F mean = centered ? sum_row(count, [=](int64_t i, auto lanes) EL_LAMBDA { return load(x + i, lanes); }) / size : F{};
  const F squares = sum_row(count, [=](int64_t i, auto lanes) EL_LAMBDA {
    const F deviation = load(x + i, lanes) - mean;
    return deviation * deviation;
  });
  const float inverse = 1 / __builtin_sqrtf(squares[0] / size + epsilon);
  for_vectors(count, [=](int64_t i, auto lanes) EL_LAMBDA {
    const F unit = (load(x + i, lanes) - mean) * inverse;
    store(y + i, fma(unit, weight ? load(weight + i, lanes) : splat(1), bias ? load(bias + i, lanes) : F{}), lanes);
  });
  statistics[0] = mean[0], statistics[1] = inverse;
}

}  // namespace
}  // namespace edgeling
