// The epilogue of float sums. A clamp is applied in registers; any other activation follows while the tile is in L1.
#pragma once

#include "ukernels/activation.h"

namespace edgeling {
namespace {

__attribute__((noinline)) void activate_rows(const float* x, float* y, int64_t stride, int64_t rows, int64_t columns,
                                             const Epilogue& epilogue) {
  with_activation(epilogue, [=](auto function)
  EL_LAMBDA {
    for (int64_t row = 0; row < rows * stride; row += stride) {
      for_vectors(columns, [=](int64_t i, auto lanes) EL_LAMBDA {
        store(y + row + i, function(load(x + row + i, lanes)), lanes);
      });
    }
  });
}

struct FloatEpilogue {
  using Sum = F;

  // Writes sums[r][v] to `columns` columns from (row, column). Only the last panel may be short.
  template <int kRows, int kVectors>
  static EL_INLINE void write(F (&sums)[kRows][kVectors], const Epilogue& epilogue, int64_t row, int64_t column,
                              int64_t columns) {
    const int64_t stride = epilogue.stride, offset = row * stride + column;
    float* out = static_cast<float*>(epilogue.out) + offset;
    const auto each_vector = [&](auto body) EL_LAMBDA {
      EL_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (v + kPanelVectors < kVectors || __builtin_expect(columns >= (v + 1) * kLanes, 1)) {
          body(v, Whole{});
        } else if (columns > v * kLanes) {
          body(v, part(columns - v * kLanes));
        }
      }
    };
    const F low = splat(epilogue.low), high = splat(epilogue.high);
    const float *bias = epilogue.bias, *residual = static_cast<const float*>(epilogue.residual);
    each_vector([&](int v, auto lanes) EL_LAMBDA {
      const F shift = bias ? load(bias + column + v * kLanes, lanes) : F{};
      EL_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] += shift;
      if (residual) {
        EL_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] += load(residual + offset + r * stride + v * kLanes, lanes);
      }
    });
    each_vector([&](int v, auto lanes) EL_LAMBDA {
      EL_UNROLL for (int r = 0; r < kRows; ++r) store(out + r * stride + v * kLanes, clamp(sums[r][v], low, high), lanes);
    });
    if (epilogue.activation != Activation::kClamp) activate_rows(out, out, stride, kRows, columns, epilogue);
  }
};

}  // namespace
}  // namespace edgeling
