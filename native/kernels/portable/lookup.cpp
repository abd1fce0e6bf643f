// Copying whole slices chosen by a list of indices.
#include "kernels/portable/staged.h"

namespace edgeling::kernels {
namespace {

Status take_slices(Context& ctx, const Tensor& self, int64_t dim, const Tensor& index, const Shape& shape,
                   Tensor& out) {
  EL_SAME_DTYPE(self, out);
  EL_INDEX_DTYPE(index);
  EL_TRY(ctx.resize(out, shape));
  const int64_t count = index.numel();
  int64_t* indices = ctx.scratch<int64_t>(count);
  if (!has_work(ctx, out)) return kOk;
  convert(indices, DType::kInt64, index.data, index.dtype, count);
  const Lines lines(self, dim);
  for (int64_t i = 0; i < count; ++i) EL_INDEX_IN(indices[i], 0, dim, lines.size);
  const size_t bytes = lines.inner * element_size(self.dtype);
  ctx.parallel_ranges(lines.outer * count, grain_for(lines.inner), [&](int64_t begin, int64_t end, int) {
    for (int64_t at = begin, outer = begin / count, i = begin % count; at < end; ++at) {
      move_bytes(out.as<uint8_t>() + at * bytes, self.as<uint8_t>() + (outer * lines.size + indices[i]) * bytes, bytes);
      if (++i == count) {
        i = 0;
        ++outer;
      }
    }
  });
  return kOk;
}

}  // namespace

Status embedding(Context& ctx, const Tensor& weight, const Tensor& indices, Tensor& out) {
  EL_REQUIRE(weight.rank == 2, "the table has shape {}, but must be a matrix", weight);
  Shape shape = indices.shape();
  shape.push(weight.size(1));
  return take_slices(ctx, weight, 0, indices, shape, out);
}

Status index_select(Context& ctx, const Tensor& self, int64_t dim, const Tensor& index, Tensor& out) {
  EL_WRAP_DIM(dim, self.rank);
  EL_REQUIRE(index.rank <= 1 && (self.rank > 0 || index.numel() == 1), "shape {} cannot index shape {}", index, self);
  Shape shape = self.shape();
  shape[dim] = index.numel();
  return take_slices(ctx, self, dim, index, shape, out);
}

}  // namespace edgeling::kernels
