// Copies of strided views, and writes into them.
#include "kernels/portable/strided.h"

namespace edgeling::kernels {
namespace {

Status slice(Context& ctx, View& view, int64_t dim, Optional<int64_t> start, Optional<int64_t> end, int64_t step) {
  EL_REQUIRE(view.shape.rank > 0, "a scalar cannot be sliced");
  EL_WRAP_DIM(dim, view.shape.rank);
  EL_REQUIRE(step > 0, "the step is {}, but must be positive", step);
  const int64_t size = view.shape[dim];
  const auto bound = [size](int64_t index) { return index < 0 ? max<int64_t>(index + size, 0) : min(index, size); };
  const int64_t first = bound(start.value_or(0)), last = bound(end.value_or(size));
  view.narrow(dim, first, last > first ? (last - first - 1) / step + 1 : 0);
  view.strides[dim] *= min(step, size);
  return kOk;
}

Status select(Context& ctx, View& view, int64_t dim, int64_t index) {
  EL_REQUIRE(view.shape.rank > 0, "a scalar cannot be indexed");
  EL_WRAP_DIM(dim, view.shape.rank);
  const int64_t size = view.shape[dim];
  EL_INDEX_IN(index, -size, dim, size);
  view.narrow(dim, index < 0 ? index + size : index, 1);
  view = view.without(dim);
  return kOk;
}

Status scatter_into(Context& ctx, const Tensor& self, const View& view, const Tensor& source, Tensor& out) {
  EL_SAME_DTYPE(self, out);
  EL_REQUIRE(source.shape() == view.shape, "the source has shape {}, but its place has {}", source, view.shape);
  EL_TRY(ctx.resize(out, self.shape()));
  const size_t element = element_size(out.dtype);
  void* cast = source.dtype == out.dtype ? source.data : ctx.scratch<uint8_t>(product(source.numel(), element));
  if (!has_work(ctx, out)) return kOk;
  convert(cast, out.dtype, source.data, source.dtype, source.numel());
  copy_whole(out, self);
  copy_view(ctx, out.data, view, cast, View(source), element);
  return kOk;
}

View permuted(const View& view, const Shape& order) {
  View result;
  for (int i = 0; i < order.rank; ++i) result.push(view.shape[order[i]], view.strides[order[i]]);
  return result;
}

// The dimensions before the last three as one, then those three as `split`.
View image_view(const Tensor& self, const Shape& split, const Shape& order) {
  Shape shape = Shape::of(self.numel(0, self.rank - 3));
  for (int i = 0; i < split.rank; ++i) shape.push(split[i]);
  return permuted(View(shape), order);
}

Shape image_shape(const Tensor& self, int64_t channels, int64_t height, int64_t width) {
  Shape shape(self.sizes, self.rank - 3);
  shape.push(channels);
  shape.push(height);
  shape.push(width);
  return shape;
}

}  // namespace

Status permute_copy(Context& ctx, const Tensor& self, IntList dims, Tensor& out) {
  uint32_t marked = 0;
  EL_TRY(mark_dims(ctx, dims, self.rank, marked));
  EL_REQUIRE(dims.size == self.rank, "{} does not order {} dimensions", dims.shape(), self.rank);
  Shape order = dims.shape();
  for (int i = 0; i < order.rank; ++i) wrap_dim(order[i], self.rank);
  return materialize(ctx, self, permuted(View(self), order), out);
}

Status transpose_copy(Context& ctx, const Tensor& self, int64_t first, int64_t second, Tensor& out) {
  EL_WRAP_DIM(first, self.rank);
  EL_WRAP_DIM(second, self.rank);
  Shape order;
  for (int64_t i = 0; i < self.rank; ++i) order.push(i == first ? second : i == second ? first : i);
  return materialize(ctx, self, permuted(View(self), order), out);
}

Status t_copy(Context& ctx, const Tensor& self, Tensor& out) { return transpose_copy(ctx, self, 0, -1, out); }

Status expand_copy(Context& ctx, const Tensor& self, IntList size, Tensor& out) {
  EL_REQUIRE(size.size >= self.rank, "shape {} cannot be expanded to {}", self, size.shape());
  const View whole(self);
  View view;
  for (int64_t i = 0, dim = self.rank - size.size; i < size.size; ++i, ++dim) {
    if (dim >= 0 && (size[i] == -1 || size[i] == self.size(dim))) {
      view.push(self.size(dim), whole.strides[dim]);
    } else {
      EL_REQUIRE(dim < 0 || self.size(dim) == 1, "shape {} cannot be expanded to {}", self, size.shape());
      view.push(size[i], 0);
    }
  }
  return materialize(ctx, self, view, out);
}

Status repeat(Context& ctx, const Tensor& self, IntList repeats, Tensor& out) {
  EL_REQUIRE(repeats.size >= self.rank, "{} repeats are too few for shape {}", repeats.size, self);
  const View whole(self);
  View view;
  Shape shape;
  for (int64_t i = 0, dim = self.rank - repeats.size; i < repeats.size; ++i, ++dim) {
    EL_REQUIRE(repeats[i] >= 0, "the repeats {} must not be negative", repeats.shape());
    const int64_t size = dim < 0 ? 1 : self.size(dim);
    shape.push(product(size, repeats[i]));
    if (repeats[i] != 1) view.push(repeats[i], 0);
    if (size != 1) view.push(size, whole.strides[dim]);
  }
  return materialize(ctx, self, view, shape, out);
}

Status slice_copy(Context& ctx, const Tensor& self, int64_t dim, Optional<int64_t> start, Optional<int64_t> end,
                  int64_t step, Tensor& out) {
  View view(self);
  EL_TRY(slice(ctx, view, dim, start, end, step));
  return materialize(ctx, self, view, out);
}

Status slice_scatter(Context& ctx, const Tensor& self, const Tensor& source, int64_t dim, Optional<int64_t> start,
                     Optional<int64_t> end, int64_t step, Tensor& out) {
  View view(self);
  EL_TRY(slice(ctx, view, dim, start, end, step));
  return scatter_into(ctx, self, view, source, out);
}

Status narrow_copy(Context& ctx, const Tensor& self, int64_t dim, int64_t start, int64_t length, Tensor& out) {
  EL_REQUIRE(self.rank > 0, "a scalar cannot be narrowed");
  EL_WRAP_DIM(dim, self.rank);
  const int64_t size = self.size(dim), first = start < 0 ? start + size : start;
  EL_REQUIRE(first >= 0 && length >= 0 && length <= size - first,
             "{} elements from {} are out of range for dimension {} of size {}", length, start, dim, size);
  View view(self);
  view.narrow(dim, first, length);
  return materialize(ctx, self, view, out);
}

Status select_copy(Context& ctx, const Tensor& self, int64_t dim, int64_t index, Tensor& out) {
  View view(self);
  EL_TRY(select(ctx, view, dim, index));
  return materialize(ctx, self, view, out);
}

Status select_scatter(Context& ctx, const Tensor& self, const Tensor& source, int64_t dim, int64_t index, Tensor& out) {
  View view(self);
  EL_TRY(select(ctx, view, dim, index));
  return scatter_into(ctx, self, view, source, out);
}

Status diagonal_copy(Context& ctx, const Tensor& self, int64_t offset, int64_t rows, int64_t columns, Tensor& out) {
  EL_WRAP_DIM(rows, self.rank);
  EL_WRAP_DIM(columns, self.rank);
  EL_REQUIRE(rows != columns, "a diagonal needs two different dimensions");
  const View whole(self);
  offset = max(min(offset, self.size(columns)), -self.size(rows));
  const int64_t top = max<int64_t>(-offset, 0), left = max<int64_t>(offset, 0);
  View view = whole.without(max(rows, columns)).without(min(rows, columns));
  view.offset = top * whole.strides[rows] + left * whole.strides[columns];
  view.push(min(self.size(rows) - top, self.size(columns) - left), whole.strides[rows] + whole.strides[columns]);
  return materialize(ctx, self, view, out);
}

Status unfold_copy(Context& ctx, const Tensor& self, int64_t dim, int64_t size, int64_t step, Tensor& out) {
  EL_WRAP_DIM(dim, self.rank);
  const Lines lines(self, dim);
  EL_REQUIRE(size >= 0 && size <= lines.size && step > 0, "windows of {} in steps of {} do not fit a size of {}", size,
             step, lines.size);
  View view(self);
  if (self.rank > 0) {
    view.shape[dim] = (lines.size - size) / step + 1;
    view.strides[dim] *= min(step, lines.size);
  }
  view.push(size, lines.inner);
  return materialize(ctx, self, view, out);
}

Status as_strided_copy(Context& ctx, const Tensor& self, IntList size, IntList stride, Optional<int64_t> offset,
                       Tensor& out) {
  EL_REQUIRE(size.size == stride.size, "the size and the stride differ in length");
  View view;
  view.offset = offset.value_or(0);
  for (int64_t i = 0; i < size.size; ++i) view.push(size[i], size[i] == 1 ? 0 : stride[i]);
  if (view.shape.numel() > 0) {
    int64_t room = view.offset < 0 ? -1 : self.numel() - 1 - view.offset;
    for (int i = 0; i < view.shape.rank && room >= 0; ++i) {
      room = view.strides[i] < 0 ? -1 : room - product(view.shape[i] - 1, view.strides[i]);
    }
    EL_REQUIRE(room >= 0, "size {} with stride {} reaches outside {} elements", view.shape, view.strides, self.numel());
  }
  return materialize(ctx, self, view, out);
}

Status flip(Context& ctx, const Tensor& self, IntList dims, Tensor& out) {
  uint32_t marked = 0;
  EL_TRY(mark_dims(ctx, dims, self.rank, marked));
  View view(self);
  for (int i = 0; i < self.rank; ++i) {
    if (!(marked >> i & 1)) continue;
    view.offset += (self.size(i) - 1) * view.strides[i];
    view.strides[i] = -view.strides[i];
  }
  return materialize(ctx, self, view, out);
}

Status pixel_shuffle(Context& ctx, const Tensor& self, int64_t factor, Tensor& out) {
  EL_REQUIRE(self.rank >= 3 && factor > 0 && factor < 32768 && self.size(-3) % (factor * factor) == 0,
             "shape {} cannot be upscaled by {}", self, factor);
  const int64_t channels = self.size(-3) / (factor * factor), height = self.size(-2), width = self.size(-1);
  EL_TRY(ctx.resize(out, image_shape(self, channels, product(height, factor), product(width, factor))));
  const View view = image_view(self, Shape::of(channels, factor, factor, height, width), Shape::of(0, 1, 4, 2, 5, 3));
  return materialize(ctx, self, view, out.shape(), out);
}

Status pixel_unshuffle(Context& ctx, const Tensor& self, int64_t factor, Tensor& out) {
  EL_REQUIRE(self.rank >= 3 && factor > 0 && self.size(-2) % factor == 0 && self.size(-1) % factor == 0,
             "shape {} cannot be downscaled by {}", self, factor);
  const int64_t channels = self.size(-3), height = self.size(-2) / factor, width = self.size(-1) / factor;
  const Shape split = Shape::of(channels, height, factor, width, factor);
  EL_TRY(ctx.resize(out, image_shape(self, product(channels, factor, factor), height, width)));
  if (out.numel() == 0) return kOk;
  return materialize(ctx, self, image_view(self, split, Shape::of(0, 1, 3, 5, 2, 4)), out.shape(), out);
}

}  // namespace edgeling::kernels
