// AVX-512's intrinsics from SIMDe, to check the kernels' results on a CPU that has only AVX2.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks the rest.
namespace edgeling {
namespace {

template <class To, class ToLane, class FromLane, class From, class Function>
To map_lanes(From from, Function function) {
  FromLane before[16];
  ToLane after[16];
  memcpy(before, &from, sizeof before);
  for (int i = 0; i < 16; ++i) after[i] = static_cast<ToLane>(function(before[i]));
  return load_unaligned<To>(after);
}

template <class Lane>
void copy_lanes(void* to, const void* from, uint16_t mask) {
  for (int i = 0; i < 16; ++i) {
    if (mask >> i & 1) memcpy(static_cast<Lane*>(to) + i, static_cast<const Lane*>(from) + i, sizeof(Lane));
  }
}

template <class Vector, class Lane>
Vector load_lanes(uint16_t mask, const void* from) {
  Vector result{};
  copy_lanes<Lane>(&result, from, mask);
  return result;
}

template <class Lane, class Vector>
void store_lanes(void* to, uint16_t mask, Vector value) {
  copy_lanes<Lane>(to, &value, mask);
}

constexpr auto kSame = [](auto lane) { return lane; };
constexpr auto kNearest = [](float lane) { return _mm_cvtss_si32(_mm_set_ss(lane)); };

}  // namespace
}  // namespace edgeling

// Its alias for this one has the parameters of the masked form.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#ifndef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(a) map_lanes<__m128i, uint8_t, int32_t>(a, kSame)
#endif
#ifndef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(a) map_lanes<__m512i, int32_t, uint8_t>(a, kSame)
#endif
#ifndef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32(a) map_lanes<__m512i, int32_t, float>(a, kNearest)
#endif
#ifndef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps load_lanes<__m512, float>
#define _mm_maskz_loadu_epi8 load_lanes<__m128i, uint8_t>
#endif
#ifndef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps store_lanes<float>
#define _mm_mask_storeu_epi8 store_lanes<uint8_t>
#endif
