// One instruction set's integer microkernels. The build names the table in EDGELING_TABLE.
#include "ukernels/byte_rows.h"
#include "ukernels/depthwise.h"
#include "ukernels/gemm.h"
#include "ukernels/integer_epilogue.h"

namespace edgeling {
namespace {

struct IntegerProduct {
  using Sum = I;
  static constexpr int64_t kDepth = INT64_MAX;  // Bytes cannot hold partial sums.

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
    typedef uint32_t U __attribute__((vector_size(sizeof(I))));  // Terms may wrap on their way to a sum that fits.
    U weight_sums[kVectors];
    EL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int32_t* from = epilogue.weight_sums + column + v * kLanes;
      weight_sums[v] = (U)(v + kPanelVectors < kVectors ? load(from) : load(from, part(columns - v * kLanes)));
    }
    F reals[kRows][kVectors];
    if (epilogue.rows) {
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
        const U correction = weight_sums[v] * static_cast<uint32_t>(Dot::kInputOffset - epilogue.zero_point);
        EL_UNROLL for (int r = 0; r < kRows; ++r) reals[r][v] = to_float((I)((U)sums[r][v] + correction));
      }
    }
    IntegerEpilogue::write(reals, epilogue, row, column, columns);
  }
};

struct IntegerDepthwise : IntegerEpilogue {
  using Element = uint8_t;

  template <class Lanes>
  static EL_INLINE F start(const Epilogue& epilogue, int64_t channel, Lanes lanes) {
    return to_float(load(epilogue.weight_sums + channel, lanes)) * static_cast<float>(-epilogue.zero_point);
  }
};

// Each step of four bytes becomes two steps of two int16.
void widen_steps(const int8_t* from, int64_t steps, int16_t* to) {
  for (int64_t step = 0; step < steps; ++step, from += kStepBytes, to += kStepBytes) {
    for (int column = 0; column < kPanel; ++column) {
      EL_UNROLL for (int k = 0; k < 4; ++k) {
#ifdef EDGELING_MULTIPLY_BY_LANE
        const int place = column / 4 * 8 + k % 2 * 4 + column % 4;
#else
        const int place = column * 2 + k % 2;
#endif
        to[k / 2 * 2 * kPanel + place] = from[column * 4 + k];
      }
    }
  }
}

}  // namespace

extern const IntegerKernels EDGELING_TABLE;
const IntegerKernels EDGELING_TABLE = {
    kTilePanels * kPanel, Dot::kWide, widen_steps, widen, multiply<IntegerProduct>, convolve_depthwise<IntegerDepthwise>,
    max_pool_bytes, sum_pool_bytes, quantize, dequantize, range, byte_arithmetic, look_up,
};

}  // namespace edgeling
