// The epilogue of integer sums. Every step is one IEEE operation in a fixed order, so all sets give the same bits.
#pragma once

#include "ukernels/activation.h"

namespace edgeling {
namespace {

constexpr int64_t kTileStride = kTilePanels * kPanel;

// Applies the activation to a tile of floats, kTileStride apart, and writes floats or bytes.
__attribute__((noinline)) void write_activated(const float* tile, int64_t rows, int64_t columns, int64_t offset,
                                               const Epilogue& epilogue) {
  const int64_t stride = epilogue.stride;
  const bool bytes = epilogue.out_bytes;
  void* out = epilogue.out;
  const F scale = splat(epilogue.out_scale), shift = splat(epilogue.out_offset);
  const F low = splat(epilogue.low), high = splat(epilogue.high);
  with_activation(epilogue, [=](auto function)
  EL_LAMBDA {
    for (int64_t r = 0; r < rows; ++r) {
      for_vectors(columns, [=](int64_t i, auto lanes) EL_LAMBDA {
        const F y = function(load(tile + r * kTileStride + i));
        const int64_t at = offset + r * stride + i;
        if (!bytes) return store(static_cast<float*>(out) + at, y, lanes);
        store_bytes(static_cast<uint8_t*>(out) + at, round_to_int(clamp(fma(y, scale, shift), low, high)), lanes);
      });
    }
  });
}

struct IntegerEpilogue {
  // Takes the sums as floats, with the zero point taken out and each row's own scale applied.
  template <int kRows, int kVectors>
  static EL_INLINE void write(F (&sums)[kRows][kVectors], const Epilogue& epilogue, int64_t row, int64_t column,
                              int64_t columns) {
    const int64_t stride = epilogue.stride, offset = row * stride + column;
    const float *scales = epilogue.scales + column, *bias = epilogue.bias + column;
    const F low = splat(epilogue.low), high = splat(epilogue.high), residual_scale = splat(epilogue.residual_scale);
    const void* residual = epilogue.residual;
    void* out = epilogue.out;
    const bool residual_bytes = epilogue.residual_bytes, out_bytes = epilogue.out_bytes;
    const bool clamps = epilogue.activation == Activation::kClamp;
    alignas(64) float tile[kRows * kTileStride];

    const auto write_vector = [&](int v, auto lanes) EL_LAMBDA {
      const int64_t at = offset + v * kLanes;
      const F scale = load(scales + v * kLanes, lanes), shift = load(bias + v * kLanes, lanes);
      F x[kRows];
      EL_UNROLL for (int r = 0; r < kRows; ++r) x[r] = fma(sums[r][v], scale, shift);
      const auto add = [&](const auto* from) EL_LAMBDA {
        EL_UNROLL for (int r = 0; r < kRows; ++r) x[r] = fma(load_real(from + at + r * stride, lanes), residual_scale, x[r]);
      };
      if (residual) residual_bytes ? add(static_cast<const uint8_t*>(residual)) : add(static_cast<const float*>(residual));
      if (!clamps) {
        EL_UNROLL for (int r = 0; r < kRows; ++r) store(tile + r * kTileStride + v * kLanes, x[r]);
      } else if (out_bytes) {
        EL_UNROLL for (int r = 0; r < kRows; ++r) {
          store_bytes(static_cast<uint8_t*>(out) + at + r * stride, round_to_int(clamp(x[r], low, high)), lanes);
        }
      } else {
        EL_UNROLL for (int r = 0; r < kRows; ++r) {
          store(static_cast<float*>(out) + at + r * stride, clamp(x[r], low, high), lanes);
        }
      }
    };
    EL_UNROLL for (int v = 0; v < kVectors; ++v) {
      if (v + kPanelVectors < kVectors || __builtin_expect(columns >= (v + 1) * kLanes, 1)) {
        write_vector(v, Whole{});
      } else if (columns > v * kLanes) {
        write_vector(v, part(columns - v * kLanes));
      }
    }
    if (!clamps) write_activated(tile, kRows, columns, offset, epilogue);
  }
};

}  // namespace
}  // namespace edgeling
