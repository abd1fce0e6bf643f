// Arithmetic on one element of each compute type: float, double and int64_t.
#pragma once

#include <math.h>

#include "core/base.h"

namespace edgeling::math {

#define EL_FROM_LIBM(name)                            \
  inline float name(float x) { return ::name##f(x); } \
  inline double name(double x) { return ::name(x); }
#define EL_FROM_LIBM_2(name)                                      \
  inline float name(float x, float y) { return ::name##f(x, y); } \
  inline double name(double x, double y) { return ::name(x, y); }

EL_FROM_LIBM(acos)
EL_FROM_LIBM(acosh)
EL_FROM_LIBM(asin)
EL_FROM_LIBM(asinh)
EL_FROM_LIBM(atan)
EL_FROM_LIBM(atanh)
EL_FROM_LIBM(ceil)
EL_FROM_LIBM(cos)
EL_FROM_LIBM(cosh)
EL_FROM_LIBM(erf)
EL_FROM_LIBM(erfc)
EL_FROM_LIBM(exp)
EL_FROM_LIBM(exp2)
EL_FROM_LIBM(expm1)
EL_FROM_LIBM(fabs)
EL_FROM_LIBM(floor)
EL_FROM_LIBM(log)
EL_FROM_LIBM(log10)
EL_FROM_LIBM(log1p)
EL_FROM_LIBM(log2)
EL_FROM_LIBM(sin)
EL_FROM_LIBM(sinh)
EL_FROM_LIBM(sqrt)
EL_FROM_LIBM(tan)
EL_FROM_LIBM(tanh)
EL_FROM_LIBM(trunc)
EL_FROM_LIBM_2(atan2)
EL_FROM_LIBM_2(copysign)
EL_FROM_LIBM_2(fmod)
EL_FROM_LIBM_2(hypot)
EL_FROM_LIBM_2(pow)

#undef EL_FROM_LIBM
#undef EL_FROM_LIBM_2

constexpr double kPi = 3.14159265358979323846;
constexpr double kInfinity = __builtin_inf();

template <class T>
constexpr bool kIsInteger = false;
template <>
inline constexpr bool kIsInteger<int64_t> = true;

template <class T>
constexpr T kLowest = static_cast<T>(-kInfinity);
template <>
inline constexpr int64_t kLowest<int64_t> = INT64_MIN;
template <class T>
constexpr T kHighest = static_cast<T>(kInfinity);
template <>
inline constexpr int64_t kHighest<int64_t> = INT64_MAX;

template <class T>
bool is_nan(T x) {
  return x != x;
}

// To the nearest even, by a sum that leaves no room for a fraction. Unlike libm's, it vectorizes on every CPU.
template <class T>
T rint(T x) {
  constexpr T kWhole = sizeof(T) == 4 ? 0x1p23 : 0x1p52;
  const T rounded = copysign(fabs(x) + kWhole - kWhole, x);
  return fabs(x) < kWhole ? rounded : x;
}

// NaN wins, as in PyTorch.
template <class T>
T maximum(T a, T b) {
  const T larger = a > b ? a : b;
  return is_nan(a) ? a : larger;
}
template <class T>
T minimum(T a, T b) {
  const T smaller = a < b ? a : b;
  return is_nan(a) ? a : smaller;
}

// Integers wrap around.
template <class T>
T add(T a, T b) {
  return a + b;
}
template <class T>
T subtract(T a, T b) {
  return a - b;
}
template <class T>
T multiply(T a, T b) {
  return a * b;
}
inline int64_t add(int64_t a, int64_t b) { return static_cast<int64_t>(uint64_t(a) + uint64_t(b)); }
inline int64_t subtract(int64_t a, int64_t b) { return static_cast<int64_t>(uint64_t(a) - uint64_t(b)); }
inline int64_t multiply(int64_t a, int64_t b) { return static_cast<int64_t>(uint64_t(a) * uint64_t(b)); }

template <class T>
T negate(T x) {
  return -x;
}
inline int64_t negate(int64_t x) { return subtract(int64_t{0}, x); }

}  // namespace edgeling::math
