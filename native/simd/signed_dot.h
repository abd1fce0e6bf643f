// Exact sums of products of weights and signed bytes from -127 to 127, four to a lane and 32 to a sum.
//
// SignedDot<8> takes such weights. SignedDot<4> takes bytes that hold a level plus 8, and inputs of -128 too. Each has:
//   kRows                     the rows of a tile that fit the registers
//   start_word(input_sum)     a word that takes the weights' offset out of a sum, given the sum of the 32 inputs
//   start(word), accumulate(sum, prepare(weights), inputs), total(sum)
#pragma once

#include "simd/simd.h"

namespace edgeling {
namespace {

// For a set that sums in int32, and whose products take the weights with this added.
template <int kOffset>
struct PlainSums {
  using Sum = I;
  static EL_INLINE int32_t start_word(int32_t input_sum) { return -kOffset * input_sum; }
  static EL_INLINE I start(int32_t word) { return kOffset ? splat_int(word) : I{}; }
  static EL_INLINE I total(I sum) { return sum; }
  static EL_INLINE I prepare(I weights) { return weights; }
};

#if defined(EDGELING_BYTE_DOT) && defined(EDGELING_MULTIPLY_BY_LANE)

template <int kBits>
struct SignedDot : PlainSums<kBits == 4 ? 8 : 0> {
  static constexpr int kRows = 5;
  static EL_INLINE I accumulate(I sum, I weights, I inputs) {
    return vdotq_s32(sum, (int8x16_t)weights, (int8x16_t)inputs);
  }
};

#elif defined(EDGELING_MULTIPLY_BY_LANE)

template <int kBits>
struct SignedDot : PlainSums<0> {
  static constexpr int kRows = 4;
  static EL_INLINE I accumulate(I sum, I weights, I inputs) {
    const int8x16_t w = (int8x16_t)weights, x = (int8x16_t)inputs;
    return vpadalq_s16(sum, vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x)));
  }
};

// Each product has an int16 lane of its own, which gathers eight of them.
template <>
struct SignedDot<4> {
  static constexpr int kRows = 3;
  struct Sum {
    int16x8_t low, high;
  };
  static EL_INLINE int32_t start_word(int32_t) { return 0; }
  static EL_INLINE Sum start(int32_t) { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }
  static EL_INLINE I prepare(I weights) { return (I)vsubq_s8((int8x16_t)weights, vdupq_n_s8(8)); }
  static EL_INLINE Sum accumulate(Sum sum, I weights, I inputs) {
    const int8x16_t w = (int8x16_t)weights, x = (int8x16_t)inputs;
    return {vmlal_s8(sum.low, vget_low_s8(w), vget_low_s8(x)), vmlal_high_s8(sum.high, w, x)};
  }
  static EL_INLINE I total(Sum sum) { return vpaddlq_s16(vpaddq_s16(sum.low, sum.high)); }
};

#elif defined(EDGELING_NEON32)

template <int kBits>
struct SignedDot : PlainSums<kBits == 4 ? 8 : 0> {
  static constexpr int kRows = 2;
  static EL_INLINE I accumulate(I sum, I weights, I inputs) {
    const auto pairs = [](int8x8_t w, int8x8_t x) EL_LAMBDA {
      const int16x8_t products = vmull_s8(w, x);
      return vpadd_s16(vget_low_s16(products), vget_high_s16(products));
    };
    const int8x16_t w = (int8x16_t)weights, x = (int8x16_t)inputs;
    return (I)vpadalq_s16((int32x4_t)sum,
                          vcombine_s16(pairs(vget_low_s8(w), vget_low_s8(x)), pairs(vget_high_s8(w), vget_high_s8(x))));
  }
};

#elif defined(EDGELING_BYTE_DOT)

// VNNI's first operand is unsigned.
template <int kBits>
struct SignedDot : PlainSums<kBits == 4 ? 8 : 128> {
  static constexpr int kRows = kLanes == 16 ? 8 : 5;
  static EL_INLINE I prepare(I weights) { return kBits == 4 ? weights : (I)((U)weights ^ 0x80808080); }
  static EL_INLINE I accumulate(I sum, I weights, I inputs) { return Dot::accumulate(sum, weights, inputs); }
};

#elif defined(__AVX2__)

// With the weight's sign moved to the input, a pair of products is at most 2 * 127 * 127, and does not saturate.
template <int kBits>
struct SignedDot : PlainSums<0> {
  static constexpr int kRows = 4;
  struct Weights {
    __m256i sizes, signs;
  };
  static EL_INLINE Weights prepare(I weights) { return {_mm256_abs_epi8((__m256i)weights), (__m256i)weights}; }
  static EL_INLINE I accumulate(I sum, Weights weights, I inputs) {
    const __m256i pairs = _mm256_maddubs_epi16(weights.sizes, _mm256_sign_epi8((__m256i)inputs, weights.signs));
    return (I)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
};

// Two int16 gather 16 products and half of the offset each, which come to at most (11 + 4) * 16 * 128.
template <>
struct SignedDot<4> {
  static constexpr int kRows = 4;
  using Sum = I;
  static EL_INLINE int32_t start_word(int32_t input_sum) {
    return static_cast<int32_t>(static_cast<uint16_t>(-4 * input_sum) * 0x10001u);
  }
  static EL_INLINE I start(int32_t word) { return splat_int(word); }
  static EL_INLINE I prepare(I weights) { return weights; }
  static EL_INLINE I accumulate(I sum, I weights, I inputs) {
    return (I)_mm256_add_epi16((__m256i)sum, _mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs));
  }
  static EL_INLINE I total(I sum) { return (I)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(1)); }
};

#elif defined(__wasm_relaxed_simd__)

// With the weight's sign moved to the input, its size has the seven bits that the instruction is defined for.
template <int kBits>
struct SignedDot : PlainSums<0> {
  static constexpr int kRows = 2;
  struct Weights {
    I sizes, negative;
  };
  static EL_INLINE Weights prepare(I weights) { return {wasm_i8x16_abs(weights), wasm_i8x16_lt(weights, I{})}; }
  static EL_INLINE I accumulate(I sum, Weights weights, I inputs) {
    return add_byte_products(sum, wasm_i8x16_sub(inputs ^ weights.negative, weights.negative), weights.sizes);
  }
};

template <>
struct SignedDot<4> : PlainSums<8> {
  static constexpr int kRows = 2;
  static EL_INLINE I accumulate(I sum, I weights, I inputs) { return add_byte_products(sum, inputs, weights); }
};

#elif defined(EDGELING_WASM_VECTORS)

template <int kBits>
struct SignedDot : PlainSums<kBits == 4 ? 8 : 0> {
  static constexpr int kRows = 2;
  static EL_INLINE I accumulate(I sum, I weights, I inputs) { return add_widened_products(sum, weights, inputs); }
};

#else

template <int kBits>
struct SignedDot : PlainSums<kBits == 4 ? 8 : 0> {
  static constexpr int kRows = 2;
  static EL_INLINE I accumulate(I sum, I weights, I inputs) {
    EL_UNROLL for (int shift = 0; shift < 32; shift += 8) {
      sum += ((I)((U)weights << shift) >> 24) * ((I)((U)inputs << shift) >> 24);
    }
    return sum;
  }
};

#endif

}  // namespace
}  // namespace edgeling
