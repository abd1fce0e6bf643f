// Writing a tile of sums as its Epilogue says. A clamp is applied in registers. Any other activation, and a row that
// ends within a vector where there are no masks, goes through a copy of the tile in L1.
//
// Integer sums arrive as floats, with the zero point taken out and each row's own scale applied. Every step from there
// is one IEEE operation in a fixed order, so all instruction sets give the same bits.
#pragma once

#include "ukernels/activation.h"

namespace edgeling {
namespace {

// The epilogue's fields in registers. `at` is an offset in the result.
template <bool kInteger>
struct Writer {
  void* out;
  const void* residual;
  const float *scales, *bias;
  int64_t stride;
  bool out_bytes, residual_bytes;
  F low, high, residual_scale;

  EL_INLINE explicit Writer(const Epilogue& e)
      : out(e.out),
        residual(e.residual),
        scales(e.scales),
        bias(e.bias),
        stride(e.stride),
        out_bytes(kInteger && e.out_bytes),
        residual_bytes(kInteger && e.residual_bytes),
        low(splat(e.low)),
        high(splat(e.high)),
        residual_scale(splat(e.residual_scale)) {}

  // All that comes before the activation, for one vector of columns in each row.
  template <int kRows, class Lanes>
  EL_INLINE void complete(F (&x)[kRows], int64_t column, int64_t at, Lanes lanes) const {
    const F shift = kInteger || bias ? load(bias + column, lanes) : F{};
    const F scale = kInteger ? load(scales + column, lanes) : F{};
    EL_UNROLL for (int r = 0; r < kRows; ++r) x[r] = kInteger ? fma(x[r], scale, shift) : x[r] + shift;
    const auto add = [&](const auto* from) EL_LAMBDA {
      EL_UNROLL for (int r = 0; r < kRows; ++r) {
        const F term = load_real(from + at + r * stride, lanes);
        x[r] = kInteger ? fma(term, residual_scale, x[r]) : x[r] + term;
      }
    };
    if (!residual) return;
    residual_bytes ? add(static_cast<const uint8_t*>(residual)) : add(static_cast<const float*>(residual));
  }

  template <int kRows, class Lanes>
  EL_INLINE void clamp_and_store(const F (&x)[kRows], int64_t at, Lanes lanes) const {
    if (out_bytes) {
      EL_UNROLL for (int r = 0; r < kRows; ++r) {
        store_bytes(static_cast<uint8_t*>(out) + at + r * stride, round_to_int(clamp(x[r], low, high)), lanes);
      }
    } else {
      EL_UNROLL for (int r = 0; r < kRows; ++r) store(static_cast<float*>(out) + at + r * stride, clamp(x[r], low, high), lanes);
    }
  }
};

// Sums in memory: `rows` rows of `width` floats, a whole number of vectors, of which `columns` count. There is room
// for the last group of vectors.
struct Spilled {
  float* sums;
  int64_t rows, width, columns;
  int64_t row, column;  // In the result.
  bool completed;
};

template <bool kInteger>
__attribute__((noinline)) void write_spilled(const Spilled& spilled, const Epilogue& epilogue) {
  const Writer<kInteger> writer(epilogue);
  const Spilled tile = spilled;
  const auto for_tile = [&](auto body) EL_LAMBDA {
    for_vectors(tile.columns, [&](int64_t i, auto lanes) EL_LAMBDA {
      int64_t at = tile.row * writer.stride + tile.column + i;
      for (int64_t r = 0; r < tile.rows; ++r, at += writer.stride) body(tile.sums + r * tile.width + i, i, at, lanes);
    });
  };
  if (!tile.completed) {
    for_tile([&](float* sum, int64_t i, int64_t at, auto lanes) EL_LAMBDA {
      F x[1] = {load(sum)};
      writer.complete(x, tile.column + i, at, lanes);
      store(sum, x[0]);
    });
  }
  const bool activates = epilogue.activation != Activation::kClamp;
  if (activates) {
    const int64_t count = tile.rows * tile.width;
    for (int64_t i = count; i % kGroupFloats; i += kLanes) store(tile.sums + i, F{});
    activate_groups(tile.sums, tile.sums, count, epilogue);
  }
  const F scale = splat(epilogue.out_scale), offset = splat(epilogue.out_offset);
  for_tile([&](const float* sum, int64_t, int64_t at, auto lanes) EL_LAMBDA {
    const F y[1] = {writer.out_bytes && activates ? fma(load(sum), scale, offset) : load(sum)};
    writer.clamp_and_store(y, at, lanes);
  });
}

// Writes sums[r][v] to `columns` columns from (row, column). Only the last panel may be short.
template <bool kInteger, int kRows, int kVectors>
EL_INLINE void write_tile(const F (&sums)[kRows][kVectors], const Epilogue& epilogue, int64_t row, int64_t column,
                          int64_t columns) {
  constexpr int64_t kWidth = kVectors * kLanes;
  alignas(64) float copy[round_up(kRows * kWidth, kGroupFloats)];
  const Writer<kInteger> writer(epilogue);
  const bool whole = kMasks || columns % kLanes == 0, clamps = whole && epilogue.activation == Activation::kClamp;
  const auto write_vector = [&](int v, auto lanes) EL_LAMBDA {
    const int64_t at = row * writer.stride + column + v * kLanes;
    const bool inside = kMasks || v + kPanelVectors < kVectors || columns > v * kLanes;
    F x[kRows];
    EL_UNROLL for (int r = 0; r < kRows; ++r) x[r] = sums[r][v];
    if (whole && inside) writer.complete(x, column + v * kLanes, at, lanes);
    if (!clamps) {
      EL_UNROLL for (int r = 0; r < kRows; ++r) store(copy + r * kWidth + v * kLanes, x[r]);
    } else if (inside) {
      writer.clamp_and_store(x, at, lanes);
    }
  };
  EL_UNROLL for (int v = 0; v < kVectors - 1; ++v) write_vector(v, Whole{});
  write_vector(kVectors - 1, masked(columns - (kVectors - 1) * kLanes));
  if (!clamps) write_spilled<kInteger>({copy, kRows, kWidth, columns, row, column, whole}, epilogue);
}

}  // namespace
}  // namespace edgeling
