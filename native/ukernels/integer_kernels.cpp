// One instruction set's integer microkernels. The build names the table in EDGELING_TABLE.
#include "ukernels/byte_rows.h"
#include "ukernels/depthwise.h"
#include "ukernels/gemm.h"
#include "ukernels/winograd.h"

namespace edgeling {
namespace {

struct IntegerProduct {
  using Sum = I;
  static constexpr int64_t kDepth = INT64_MAX;  // Bytes cannot hold partial sums.

  // With one zero point for all rows, the sums start from its correction.
  static EL_INLINE void start(Block& block) {
    const Epilogue& epilogue = *block.epilogue;
    if (!epilogue.scales || epilogue.rows) return;
    for_vectors(block.columns, [&](int64_t i, auto lanes)
    EL_LAMBDA {
      const U weight_sums = (U)load(epilogue.weight_sums + block.column + i, lanes);
      block.start[i / kLanes] = (I)(weight_sums * static_cast<uint32_t>(Dot::kInputOffset - epilogue.zero_point));
    });
  }
  static EL_INLINE I first_sum(const Block& block, int vector) { return block.start[vector]; }

  template <int kLane>
  static EL_INLINE I accumulate(I sum, I a, I b) {
#ifdef EDGELING_MULTIPLY_BY_LANE
    return Dot::accumulate<kLane>(sum, a, b);
#else
    return Dot::accumulate(sum, a, b);
#endif
  }

  template <int kRows, int kVectors>
  static EL_INLINE void write(I (&sums)[kRows][kVectors], const Epilogue& epilogue, int64_t row, int64_t column,
                              int64_t columns) {
    if (Dot::kWide && !epilogue.scales) {
    EL_UNROLL for (int r = 0; r < kRows; ++r) {
        float* out = static_cast<float*>(epilogue.out) + (row + r) * epilogue.stride + column;
        EL_UNROLL for (int v = 0; v < kVectors; ++v) store(out + v * kLanes, (F)sums[r][v]);
      }
      return;
    }
    F reals[kRows][kVectors];
    if (epilogue.rows) {
      U weight_sums[kVectors];
      EL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const int32_t* from = epilogue.weight_sums + column + v * kLanes;
        weight_sums[v] = (U)(v + kPanelVectors < kVectors ? load(from) : load(from, part(columns - v * kLanes)));
      }
      EL_UNROLL for (int r = 0; r < kRows; ++r) {
        const RowQuantization own = epilogue.rows[row + r];
        const uint32_t factor = Dot::kInputOffset - static_cast<int32_t>(own.zero_point);
        const uint32_t term = epilogue.row_terms ? epilogue.row_terms[row + r] : 0;
        EL_UNROLL for (int v = 0; v < kVectors; ++v) {
          reals[r][v] = to_float((I)((U)sums[r][v] + weight_sums[v] * factor + term)) * own.scale;
        }
      }
    } else {
      EL_UNROLL for (int v = 0; v < kVectors; ++v) {
        EL_UNROLL for (int r = 0; r < kRows; ++r) reals[r][v] = to_float(sums[r][v]);
      }
    }
    write_tile<true>(reals, epilogue, row, column, columns);
  }
};

// Where a column's two int16 lie in a step.
constexpr int wide_place(int column, int k) {
#ifdef EDGELING_MULTIPLY_BY_LANE
  return column / 4 * 8 + k * 4 + column % 4;
#else
  return column * 2 + k;
#endif
}

struct IntegerWinograd {
  using Element = uint8_t;
  using Stored = int16_t;
  using Sum = U;

  static EL_INLINE F weights(const void* panel, int64_t k, int column) {
    const U words = load_unaligned<U>(static_cast<const int8_t*>(panel) + k / 4 * kStepBytes + column * 4);
    return to_float((I)(words << static_cast<uint32_t>(24 - k % 4 * 8)) >> 24);
  }

  static EL_INLINE void put_weights(int16_t* panel, int64_t k, int column, F u, uint32_t) {
    int16_t* step = panel + k / 2 * 2 * kPanel + wide_place(column, 0);
#ifdef EDGELING_MULTIPLY_BY_LANE
    store_words(step + k % 2 * kLanes, round_to_int(u));
#else
    const U pairs = k % 2 ? load_unaligned<U>(step) | (U)round_to_int(u) << 16 : (U)round_to_int(u) & 0xFFFF;
    memcpy(step, &pairs, sizeof pairs);
#endif
  }

  static EL_INLINE void put_inputs(int16_t* to, F v) { store_words(to, round_to_int(v)); }

  // The products are right modulo 2^32. Multiplying by the inverse of the gain's odd part divides by that exactly, and
  // the zero point is taken out before the shift, so that only the true sum need fit the bits that are left.
  static EL_INLINE F sums(U y, uint32_t gain, const Epilogue& epilogue, int64_t column, int64_t columns) {
    constexpr uint32_t kInverseOfNine = 0x38E38E39;
    const int shift = __builtin_ctz(gain);
    const U weight_sums = (U)load(epilogue.weight_sums + min(column, columns), part(columns - column));
    const U scaled = (gain % 9 ? y : y * kInverseOfNine) - weight_sums * static_cast<uint32_t>(epilogue.zero_point << shift);
    return to_float((I)scaled >> shift);
  }
};

template <bool kWide>
constexpr WinogradKernels integer_winograd(int64_t size) {
  if constexpr (kWide) return winograd_kernels<IntegerWinograd>(size);
  return {};
}

// Each step of four bytes becomes two steps of two int16.
void widen_steps(const int8_t* from, int64_t steps, int16_t* to) {
  for (int64_t step = 0; step < steps; ++step, from += kStepBytes, to += kStepBytes) {
    for (int column = 0; column < kPanel; ++column) {
      EL_UNROLL for (int k = 0; k < 4; ++k) to[k / 2 * 2 * kPanel + wide_place(column, k % 2)] = from[column * 4 + k];
    }
  }
}

}  // namespace

extern const IntegerKernels EDGELING_TABLE;
const IntegerKernels EDGELING_TABLE = {
    kTilePanels * kPanel, Dot::kWide, widen_steps, widen, multiply<IntegerProduct>, convolve_depthwise<uint8_t>, {integer_winograd<Dot::kWide>(2), integer_winograd<Dot::kWide>(4)},
    max_pool_bytes, sum_pool_bytes, quantize, dequantize, range, byte_arithmetic, look_up,
};

}  // namespace edgeling
