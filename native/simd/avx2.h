// AVX2 with FMA, and AVX-VNNI where EDGELING_BYTE_DOT is set: 16 registers of 8 lanes.
#pragma once

#include <immintrin.h>

namespace edgeling {
namespace {

constexpr int kLanes = 8;
typedef float F __attribute__((vector_size(32)));
typedef int32_t I __attribute__((vector_size(32)));
typedef uint32_t U __attribute__((vector_size(32)));

EL_INLINE I load_bytes(const uint8_t* from) {
  return (I)_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
}
EL_INLINE void store_bytes(uint8_t* to, I value) {
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128((__m256i)value), _mm256_extracti128_si256((__m256i)value, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(words, words));
}

EL_INLINE F fma(F a, F b, F c) { return _mm256_fmadd_ps(a, b, c); }
EL_INLINE F mul_add(F a, F b, F c) { return fma(a, b, c); }
EL_INLINE F at_least(F value, F low) { return _mm256_max_ps(low, value); }
EL_INLINE F at_most(F value, F high) { return _mm256_min_ps(high, value); }
EL_INLINE I round_to_int(F value) { return (I)_mm256_cvtps_epi32(value); }

EL_INLINE F zip_low(F a, F b) {
  return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}
EL_INLINE F zip_high(F a, F b) {
  return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

// 12 accumulators, two vectors of weights and a broadcast.
constexpr int kTilePanels = 1;
constexpr int tile_rows(int) { return 6; }

// Without VNNI the operands are widened to int16, because vpmaddubsw saturates.
struct Dot {
  static constexpr int kInputOffset = 0;
#ifdef EDGELING_BYTE_DOT
  static constexpr bool kWide = false;
  static EL_INLINE I accumulate(I sum, I a, I b) {
    return (I)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
  }
#else
  static constexpr bool kWide = true;
  static EL_INLINE I accumulate(I sum, I a, I b) { return (I)((U)sum + (U)_mm256_madd_epi16((__m256i)a, (__m256i)b)); }
#endif
};

}  // namespace
}  // namespace edgeling

#include "simd/counted_part.h"
