// Operators on a tensor as a piece of memory: its sizes, views of it, and writes into it.
#include "core/context.h"

namespace edgeling::kernels {

Status sym_size(Context& ctx, const Tensor& self, int64_t dim, Value& out) {
  EL_REQUIRE(self.rank > 0 && wrap_dim(dim, self.rank), "shape {} has no dimension {}", self, dim);
  out = Value::of_int(self.size(dim));
  return kOk;
}

Status sym_numel(Context&, const Tensor& self, Value& out) {
  out = Value::of_int(self.numel());
  return kOk;
}

Status local_scalar(Context& ctx, const Tensor& self, Value& out) {
  EL_REQUIRE(self.numel() == 1, "a tensor of shape {} is not a scalar", self);
  if (!ctx.ready()) return kOk;
  out.tag = is_float(self.dtype) ? Tag::kDouble : self.dtype == DType::kBool ? Tag::kBool : Tag::kInt;
  convert(&out.integer, is_float(self.dtype) ? DType::kFloat64 : DType::kInt64, self.data, self.dtype, 1);
  return kOk;
}

Status et_view(Context& ctx, const Tensor& self, IntList size, Tensor& out) {
  Shape shape = size.shape();
  for (int i = 0; i < shape.rank; ++i) {
    if (shape[i] != -1) continue;
    shape[i] = 1;
    shape[i] = shape.numel() > 0 ? self.numel() / shape.numel() : -1;
    break;
  }
  EL_REQUIRE(!shape.too_long && shape.numel() == self.numel() && shape.rank == out.rank && self.dtype == out.dtype,
             "shape {} cannot be viewed as {}", self, size.shape());
  if (!out.view) {
    EL_TRY(ctx.resize(out, shape));
    if (ctx.ready()) memmove(out.data, self.data, self.bytes());
    return kOk;
  }
  EL_REQUIRE(!self.dim_order, "a view's base is not contiguous");
  out.data = self.data;
  out.capacity = self.bytes();
  out.constant = self.constant;
  memcpy(out.sizes, shape.dims, out.rank * sizeof(int64_t));
  return kOk;
}

// Stores one result of a `map` or `scan` as row `index`, and grows a dynamic destination to hold it.
Status et_copy_index(Context& ctx, Tensor& to, const Tensor& from, int64_t index) {
  EL_REQUIRE(to.dtype == from.dtype && to.rank == from.rank + 1 && index >= 0 && index < INT32_MAX,
             "shape {} cannot be row {} of {}", from, index, to);
  if (!ctx.ready()) return kOk;
  Shape shape = Shape::of(to.dynamic ? index + 1 : max(index + 1, to.size(0)));
  for (int i = 0; i < from.rank; ++i) shape.push(from.size(i));
  EL_TRY(ctx.resize(to, shape));
  memmove(to.as<uint8_t>() + index * from.bytes(), from.data, from.bytes());
  return kOk;
}

Status copy_in_place(Context& ctx, Tensor& self, const Tensor& source) {
  EL_REQUIRE(self.dtype == source.dtype || (!is_complex(self.dtype) && !is_complex(source.dtype)),
             "{} cannot be copied to {}", source.dtype, self.dtype);
  if (self.shape() == source.shape()) {
    if (ctx.ready()) convert(self.data, self.dtype, source.data, source.dtype, self.numel());
    return kOk;
  }
  EL_REQUIRE(source.rank <= self.rank, "shape {} does not broadcast to {}", source, self);
  const Shape shape = self.shape(), source_strides = source.shape().strides();
  Shape strides = shape;
  for (int i = 0, j = source.rank - self.rank; i < self.rank; ++i, ++j) {
    const int64_t size = j < 0 ? 1 : source.size(j);
    EL_REQUIRE(size == 1 || size == shape[i], "shape {} does not broadcast to {}", source, self);
    strides[i] = size == 1 ? 0 : source_strides[j];
  }
  uint8_t* converted = ctx.scratch<uint8_t>(source.numel() * element_size(self.dtype));
  if (!ctx.ready()) return kOk;
  convert(converted, self.dtype, source.data, source.dtype, source.numel());
  copy_strided(self.data, shape.strides().dims, converted, strides.dims, shape, element_size(self.dtype));
  return kOk;
}

}  // namespace edgeling::kernels
