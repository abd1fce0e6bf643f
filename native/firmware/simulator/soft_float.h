// IEEE 754 arithmetic on the bits of floats, rounding to nearest even, with subnormals. NaNs lose their payloads.
#pragma once

#include <stdint.h>

namespace soft {

inline int leading_zeros(uint32_t x) { return __builtin_clz(x); }
inline int leading_zeros(uint64_t x) { return __builtin_clzll(x); }

// From products of half words, which is all that the processor has.
template <class U>
U multiply_wide(U a, U b, U& low) {
  constexpr int kHalf = 4 * sizeof(U);
  constexpr U kMask = (U{1} << kHalf) - 1;
  const U a0 = a & kMask, a1 = a >> kHalf, b0 = b & kMask, b1 = b >> kHalf;
  const U bottom = a0 * b0, middle = a1 * b0 + (bottom >> kHalf), other = a0 * b1 + (middle & kMask);
  low = other << kHalf | (bottom & kMask);
  return a1 * b1 + (middle >> kHalf) + (other >> kHalf);
}

// Keeps, in the lowest bit, whether anything was shifted out.
template <class U>
U shift_down(U x, int bits) {
  if (bits >= static_cast<int>(8 * sizeof(U))) return x != 0;
  return x >> bits | ((x & ((U{1} << bits) - 1)) != 0);
}

template <class U, int kFraction>
struct Format {
  static constexpr int kBits = 8 * sizeof(U), kSpare = kBits - 1 - kFraction, kBias = (1 << (kSpare - 1)) - 1;
  static constexpr U kSign = U{1} << (kBits - 1), kUnit = U{1} << kFraction, kInfinity = kSign - kUnit;
  static constexpr U kNan = kInfinity | kUnit >> 1;

  // A finite magnitude that is not zero, as significand / 2^(kBits - 1) * 2^exponent, with the top bit set.
  static U unpack(U magnitude, int& exponent) {
    exponent = static_cast<int>(magnitude >> kFraction) - kBias;
    if (magnitude >= kUnit) return magnitude << kSpare | kSign;
    const int zeros = leading_zeros(magnitude);
    exponent += 1 + kSpare - zeros;
    return magnitude << zeros;
  }

  // The inverse, for any significand.
  static U pack(U sign, U significand, int exponent) {
    if (!significand) return sign;
    if (significand < kSign) {
      const int zeros = significand >= kSign >> 1 ? 1 : leading_zeros(significand);
      significand <<= zeros, exponent -= zeros;
    }
    if (exponent > kBias) return sign | kInfinity;
    if (exponent < 1 - kBias) significand = shift_down(significand, 1 - kBias - exponent), exponent = 1 - kBias;
    const U kept = significand >> kSpare, dropped = significand << (kBits - kSpare);
    // The leading bit adds one to the exponent, and so does a carry.
    return sign | ((static_cast<U>(exponent + kBias - 1) << kFraction) + kept + ((dropped | (kept & 1)) > kSign));
  }

  static U add(U a, U b) {
    if ((a & ~kSign) < (b & ~kSign)) return add(b, a);
    const U large = a & ~kSign, small = b & ~kSign;
    const bool opposite = (a ^ b) & kSign;
    if (large >= kInfinity) return large > kInfinity || (opposite && small == kInfinity) ? kNan : a;
    if (opposite && large == small) return 0;
    if (!small) return a;
    int exponent, lesser;
    const U x = unpack(large, exponent) >> 1, unshifted = unpack(small, lesser);
    const U y = shift_down(unshifted, exponent - lesser + 1);
    return pack(a & kSign, opposite ? x - y : x + y, exponent + 1);
  }

  static U multiply(U a, U b) {
    const U sign = (a ^ b) & kSign, x = a & ~kSign, y = b & ~kSign;
    if (x >= kInfinity || y >= kInfinity) return x > kInfinity || y > kInfinity || !x || !y ? kNan : sign | kInfinity;
    if (!x || !y) return sign;
    int first, second;
    U low;
    const U high = multiply_wide(unpack(x, first), unpack(y, second), low);
    return pack(sign, high | (low != 0), first + second + 1);
  }

  static U divide(U a, U b) {
    const U sign = (a ^ b) & kSign, x = a & ~kSign, y = b & ~kSign;
    if (x > kInfinity || y > kInfinity || (x == y && (!x || x == kInfinity))) return kNan;
    if (x == kInfinity || !y) return sign | kInfinity;
    if (y == kInfinity || !x) return sign;
    int first, second;
    U rest = unpack(x, first) >> 1, quotient = 0;
    const U divisor = unpack(y, second) >> 1;
    for (U bit = kSign; bit >> (kSpare - 3); bit >>= 1, rest <<= 1) {
      if (rest >= divisor) rest -= divisor, quotient |= bit;
    }
    return pack(sign, quotient | (rest != 0), first - second);
  }

  static U from_integer(bool negative, uint32_t magnitude) { return pack(negative ? kSign : 0, magnitude, kBits - 1); }

  // The magnitude, truncated, or all ones if it does not fit.
  static uint32_t to_integer(U a) {
    if ((a & ~kSign) < static_cast<U>(kBias) << kFraction) return 0;
    int exponent;
    const U significand = unpack(a & ~kSign, exponent);
    return exponent > 31 ? UINT32_MAX : static_cast<uint32_t>(significand >> (kBits - 1 - exponent));
  }
};

using Single = Format<uint32_t, 23>;
using Double = Format<uint64_t, 52>;

inline uint64_t widen(uint32_t a) {
  const uint64_t sign = uint64_t{a & Single::kSign} << 32;
  const uint32_t magnitude = a & ~Single::kSign;
  if (magnitude >= Single::kInfinity) return magnitude > Single::kInfinity ? Double::kNan : sign | Double::kInfinity;
  int exponent = 0;
  const uint64_t significand = magnitude ? Single::unpack(magnitude, exponent) : 0;
  return Double::pack(sign, significand << 32, exponent);
}

inline uint32_t narrow(uint64_t a) {
  const auto sign = static_cast<uint32_t>((a & Double::kSign) >> 32);
  const uint64_t magnitude = a & ~Double::kSign;
  if (magnitude >= Double::kInfinity) return magnitude > Double::kInfinity ? Single::kNan : sign | Single::kInfinity;
  int exponent = 0;
  const uint64_t significand = magnitude ? Double::unpack(magnitude, exponent) : 0;
  return Single::pack(sign, static_cast<uint32_t>(shift_down(significand, 32)), exponent);
}

}  // namespace soft
