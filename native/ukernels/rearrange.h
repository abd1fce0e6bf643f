// Transposition and packing of 32-bit elements.
#pragma once

#include "ukernels/activation.h"

namespace edgeling {
namespace {

// Reads up to kLanes rows and columns, with zeros for the rest.
EL_INLINE void load_transposed(F (&block)[kLanes], const float* from, int64_t stride, int64_t rows, int64_t columns) {
  const Part lanes = part(columns);
  EL_UNROLL for (int r = 0; r < kLanes; ++r) block[r] = r < rows ? load(from + r * stride, lanes) : F{};
  transpose(block);
}

void transpose_matrix(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  constexpr int64_t kBand = 64;  // Rows at a time, so that the lines written are whole and the lines read stay in L1.
  for (int64_t top = 0; top < rows; top += kBand) {
    for (int64_t c = 0; c < columns; c += kLanes) {
      for (int64_t r = top; r < min(top + kBand, rows); r += kLanes) {
        F block[kLanes];
        load_transposed(block, from + r * from_stride + c, from_stride, rows - r, columns - c);
        const Part lanes = part(rows - r);
        EL_UNROLL for (int i = 0; i < kLanes; ++i) {
          if (c + i < columns) store(to + (c + i) * to_stride + r, block[i], lanes);
        }
      }
    }
  }
}

void pack_panel(const float* from, int64_t step_stride, int64_t column_stride, int64_t depth, int64_t columns, float* panel) {
  for (int64_t c = 0; c < kPanel; c += kLanes) {
    const float* first = c < columns ? from + c * column_stride : from;
    if (column_stride == 1) {
      const Part lanes = part(columns - c);
      for (int64_t k = 0; k < depth; ++k) store(panel + k * kPanel + c, load(first + k * step_stride, lanes));
      continue;
    }
    for (int64_t k = 0; k < depth; k += kLanes) {
      F block[kLanes];
      load_transposed(block, first + k, column_stride, columns - c, depth - k);
      EL_UNROLL for (int i = 0; i < kLanes; ++i) {
        if (k + i < depth) store(panel + (k + i) * kPanel + c, block[i]);
      }
    }
  }
}

}  // namespace
}  // namespace edgeling
