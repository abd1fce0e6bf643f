// Float kernels on contiguous rows: elementwise arithmetic, softmax and the norms.
#pragma once

#include "ukernels/activation.h"
#include "ukernels/reduce.h"

namespace edgeling {
namespace {

void activate(const float* x, float* y, int64_t count, const Epilogue& activation) {
  const int64_t whole = count / kGroupFloats * kGroupFloats;
  activate_groups(x, y, whole, activation);
  if (whole == count) return;
  float rest[kGroupFloats] = {};
  memcpy(rest, x + whole, (count - whole) * sizeof(float));
  activate_groups(rest, rest, kGroupFloats, activation);
  memcpy(y + whole, rest, (count - whole) * sizeof(float));
}

void scale(float* x, float factor, int64_t count) {
  for_vectors(count, [=](int64_t i, auto lanes)
  EL_LAMBDA { store(x + i, load(x + i, lanes) * factor, lanes); });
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
    const F e = Exponential<F>(term(i, lanes) - most).value();
    store(y + i, e, lanes);
    return e;
  })[0];
}

void normalize(const float* x, const float* weight, const float* bias, float epsilon, bool centered, float* y,
               int64_t count) {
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
  }

}  // namespace
}  // namespace edgeling
