// Requantization in 32-bit integers. Every processor computes the same bits from these.
#pragma once

#include "core/context.h"

namespace edgeling::kernels::mcu {

// Sums wrap around. The compiler has shown that a whole sum fits, but a part of one need not.
inline int32_t wrapping_add(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}
inline int32_t wrapping_product(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) * static_cast<uint32_t>(b));
}

// The real number multiplier / 2^(32 + shift). In a file it is one word, whose low six bits are the shift plus 31.
struct Factor {
  int32_t multiplier, shift;

  static Factor unpack(int64_t word) {
    return {static_cast<int32_t>(word) & ~int32_t{63}, (static_cast<int32_t>(word) & 63) - 31};
  }
};

// floor(a * b / 2^32)
inline int32_t high_product(int32_t a, int32_t b) {
#if defined(__XTENSA__)
  // The base instruction set keeps only the low word of a product.
  const int32_t a1 = a >> 16, a0 = a & 0xFFFF, b1 = b >> 16, b0 = b & 0xFFFF;
  const int32_t middle = a1 * b0 + static_cast<int32_t>(static_cast<uint32_t>(a0) * static_cast<uint32_t>(b0) >> 16);
  return a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xFFFF)) >> 16);
#else
  return static_cast<int32_t>(int64_t{a} * b >> 32);
#endif
}

// value * factor, rounded once, with halves going up. A shift to the left saturates, far outside any int8 result.
inline int32_t scale(int32_t value, Factor factor) {
  if (__builtin_expect(factor.shift < 1, 0)) {
    const int64_t wide = value * (int64_t{1} << (1 - factor.shift));
    value = static_cast<int32_t>(min<int64_t>(max<int64_t>(wide, INT32_MIN), INT32_MAX));
    factor.shift = 1;
  }
  return ((high_product(value, factor.multiplier) >> (factor.shift - 1)) + 1) >> 1;
}

// Where an int8 result has its zero, and the bounds of its activation.
struct Levels {
  int32_t zero_point, low, high;

  int8_t store(int32_t steps) const { return static_cast<int8_t>(min(max(steps + zero_point, low), high)); }
};

inline bool is_int8(int64_t value) { return value >= -128 && value <= 127; }

// Kernels count in 32 bits.
constexpr int64_t kMostElements = int64_t{1} << 30;

// Checks the arguments that every int8 result has, and gives it its shape.
Status prepare_result(Context& ctx, Tensor& out, const Shape& shape, int64_t zero_point, int64_t low, int64_t high,
                      Levels& levels, DType dtype = DType::kInt8);

}  // namespace edgeling::kernels::mcu
