// One instruction set's products with group-wise weights. The build names the table in EDGELING_TABLE.
//
// A tile is SignedDot::kRows rows by one panel. Within a group its sums are exact integers in registers. Each is then
// scaled and added to a float total by one fused multiply-add, so all instruction sets give the same bits.
#include "simd/signed_dot.h"
#include "ukernels/epilogue.h"

namespace edgeling {
namespace {

constexpr int kGroupVectors = kWeightGroup / kLanes;
constexpr uintptr_t kFetchAhead = 1536;  // Processors' own prefetchers stop at the end of a page.

// The Walsh-Hadamard transform, as five equal stages that interleave the sums and differences of the two halves.
EL_INLINE void mix(F (&x)[kGroupVectors]) {
  EL_UNROLL for (int width = kWeightGroup; width > 1; width /= 2) {
    F next[kGroupVectors];
    EL_UNROLL for (int v = 0; v < kGroupVectors / 2; ++v) {
      const F sum = x[v] + x[v + kGroupVectors / 2], difference = x[v] - x[v + kGroupVectors / 2];
      next[2 * v] = zip_low(sum, difference);
      next[2 * v + 1] = zip_high(sum, difference);
    }
    EL_UNROLL for (int v = 0; v < kGroupVectors; ++v) x[v] = next[v];
  }
}

template <int kBits>
void quantize_row(const float* row, const float* factors, int64_t count, InputGroup* to) {
  // As integers, magnitudes keep their order, and a NaN is the greatest.
  const auto greater = [](F a, F b) EL_LAMBDA { return select((I)a > (I)b, a, b); };
  for (int64_t k = 0; k < count; k += kWeightGroup, ++to) {
    F x[kGroupVectors];
    if (k + kWeightGroup <= count) {
      EL_UNROLL for (int v = 0; v < kGroupVectors; ++v) x[v] =
          load(row + k + v * kLanes) * load(factors + k + v * kLanes);
    } else {
      EL_UNROLL for (int v = 0; v < kGroupVectors; ++v) {
        const int64_t at = min(k + v * kLanes, count);
        x[v] = load(row + at, part(count - at)) * load(factors + at, part(count - at));
      }
    }
    mix(x);
    F most = magnitude(x[0]);
    EL_UNROLL for (int v = 1; v < kGroupVectors; ++v) most = greater(most, magnitude(x[v]));
    const float largest = fold_lanes(most, greater)[0];
    // The scale alone carries what is not finite.
    const bool ordinary = largest > 0x1p-120f && largest < kInfinity;
    I levels[kGroupVectors] = {}, sums{};
    if (ordinary) {
      EL_UNROLL for (int v = 0; v < kGroupVectors; ++v) {
        levels[v] = round_to_int(x[v] * (127 / largest));
        sums += levels[v];
        levels[v] &= 255;
      }
    }
    EL_UNROLL for (int v = 0; v < kGroupVectors; v += kPanelVectors) {
      store_panel_bytes(reinterpret_cast<uint8_t*>(to->levels) + v * kLanes, levels + v);
    }
    to->scale = largest / 127;
    const F total = fold_lanes(to_float(sums), [](F a, F b) EL_LAMBDA { return a + b; });
    to->start = SignedDot<kBits>::start_word(static_cast<int32_t>(total[0]));
  }
}

EL_INLINE F load_bfloat16(const uint8_t* from) {
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(EDGELING_SIMDE)
  return (F)((U)_mm256_cvtepu16_epi32(load_unaligned<__m128i>(from)) << 16);  // GCC would convert each half apart.
#else
  typedef uint16_t Halves __attribute__((vector_size(sizeof(F) / 2)));
  return (F)(__builtin_convertvector(load_unaligned<Halves>(from), U) << 16);
#endif
}

template <int kBits, int kRows>
void multiply_tile(const GroupedProduct& product, int64_t row, int64_t column) {
  using Dot = SignedDot<kBits>;
  constexpr int kBlockBytes = weight_block_bytes(kBits), kWordsPerStep = 8 / kBits;
  const int64_t groups = product.groups;
  const uint8_t* block = product.weights + column / kPanel * groups * kBlockBytes;
  const InputGroup* inputs = product.inputs + row * groups;
  F totals[kRows][kPanelVectors] = {};
  for (const InputGroup* end = inputs + groups; inputs != end; ++inputs, block += kBlockBytes) {
    EL_UNROLL for (int line = 0; line < kBlockBytes; line += 64) {
      __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(block) + kFetchAhead + line));
    }
    typename Dot::Sum sums[kRows][kPanelVectors];
    EL_UNROLL for (int r = 0; r < kRows; ++r) {
      EL_UNROLL for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = Dot::start(inputs[r * groups].start);
    }
    EL_UNROLL for (int word = 0; word < kWeightGroup / 4; ++word) {
      decltype(Dot::prepare(I{})) weights[kPanelVectors];
      EL_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        const U stored = load_unaligned<U>(block + word / kWordsPerStep * kStepBytes + v * sizeof(U));
        weights[v] = Dot::prepare((I)(kBits == 8 ? stored : stored >> word % 2 * 4 & 0x0F0F0F0F));
      }
      EL_UNROLL for (int r = 0; r < kRows; ++r) {
        const I x = splat_int(load_unaligned<int32_t>(inputs[r * groups].levels + word * 4));
        EL_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          sums[r][v] = Dot::accumulate(sums[r][v], weights[v], x);
          EL_KEEP_IN_REGISTER(sums[r][v]);
        }
      }
    }
    EL_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const F scales = load_bfloat16(block + kBlockBytes - 2 * (kPanel - v * kLanes));
      EL_UNROLL for (int r = 0; r < kRows; ++r) {
        totals[r][v] = fma(to_float(Dot::total(sums[r][v])), scales * inputs[r * groups].scale, totals[r][v]);
      }
    }
  }
  write_tile<false>(totals, product.epilogue, row, column, min(kPanel, product.columns - column));
}

template <int kBits, int kRows = SignedDot<kBits>::kRows>
EL_INLINE void multiply_rows(const GroupedProduct& product, int64_t row, int64_t column) {
  for (; row + kRows <= product.rows; row += kRows) multiply_tile<kBits, kRows>(product, row, column);
  if constexpr (kRows > 1) multiply_rows<kBits, (kRows + 1) / 2>(product, row, column);
}

template <int kBits>
void multiply(const GroupedProduct& product) {
  for (int64_t column = 0; column < product.columns; column += kPanel) multiply_rows<kBits>(product, 0, column);
}

}  // namespace

extern const GroupedKernels EDGELING_TABLE[2];
const GroupedKernels EDGELING_TABLE[2] = {
    {SignedDot<4>::kRows, quantize_row<4>, SignedDot<4>::start_word, multiply<4>},
    {SignedDot<8>::kRows, quantize_row<8>, SignedDot<8>::start_word, multiply<8>},
};

}  // namespace edgeling
