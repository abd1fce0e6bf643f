// Looking up rows of a table that is stored in a layer's packed form.
#pragma once

#include "kernels/cpu/layer.h"
#include "kernels/portable/strided.h"

namespace edgeling::kernels {

// Calls restore(index, row) for each index, with its row of the result.
template <class Restore>
Status embed(Context& ctx, const Tensor& indices, int64_t entries, int64_t width, Tensor& out, const Restore& restore) {
  EL_INDEX_DTYPE(indices);
  EL_REQUIRE(out.dtype == DType::kFloat32, "the result cannot be {}", out.dtype);
  Shape shape = indices.shape();
  shape.push(width);
  EL_TRY(ctx.resize(out, shape));
  const int64_t count = indices.numel();
  int64_t* wanted = ctx.scratch<int64_t>(count);
  if (!ctx.ready() || count == 0) return kOk;
  convert(wanted, DType::kInt64, indices.data, indices.dtype, count);
  for (int64_t i = 0; i < count; ++i) EL_INDEX_IN(wanted[i], 0, 0, entries);
  ctx.parallel_ranges(count, ceil_div(4096, width), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) restore(wanted[i], out.as<float>() + i * width);
  });
  return kOk;
}

}  // namespace edgeling::kernels
