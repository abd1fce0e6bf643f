#pragma once

#include "kernels/cpu/layer.h"

namespace edgeling::kernels {

// Turns each of `count` matrices of 32-bit elements from [rows][columns] to [columns][rows].
inline void transpose_matrices(const Context& ctx, const float* from, float* to, int64_t count, int64_t rows,
                               int64_t columns) {
  constexpr int64_t kBlock = 64;
  if (rows == 0 || columns == 0) return;
  const bool by_rows = rows > columns;
  const int64_t blocks = ceil_div(by_rows ? rows : columns, kBlock), size = rows * columns;
  ctx.parallel_ranges(count * blocks, 256 / min(rows, columns), [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t matrix = task / blocks * size, first = task % blocks * kBlock;
      const int64_t row = by_rows ? first : 0, column = by_rows ? 0 : first;
      ctx.microkernels().f32.transpose(
          from + matrix + row * columns + column, columns, to + matrix + column * rows + row, rows,
          by_rows ? min(kBlock, rows - row) : rows, by_rows ? columns : min(kBlock, columns - column));
    }
  });
}

}  // namespace edgeling::kernels
