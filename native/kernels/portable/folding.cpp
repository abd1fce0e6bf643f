#include "kernels/portable/folding.h"

namespace edgeling::kernels {

Status Reduction::over(Context& ctx, const Tensor& self, IntList dims, bool keepdim) {
  uint32_t listed = 0;
  EL_TRY(mark_dims(ctx, dims, self.rank, listed));
  mark(self, dims.size ? listed : UINT32_MAX, keepdim);
  return kOk;
}

Status Reduction::over(Context& ctx, const Tensor& self, int64_t dim, bool keepdim) {
  EL_WRAP_DIM(dim, self.rank);
  mark(self, uint32_t{1} << dim, keepdim);
  return kOk;
}

void Reduction::mark(const Tensor& self, uint32_t dims, bool keepdim) {
  marked = dims;
  for (int i = 0; i < self.rank; ++i) {
    const bool reduced = marked >> i & 1;
    if (!reduced || keepdim) shape.push(reduced ? 1 : self.size(i));
  }
}

Gathering::Gathering(Context& ctx, const Tensor& self, const Reduction& reduction, DType compute)
    : self_(self), compute_(compute) {
  const int64_t bytes = product(self.numel(), element_size(compute));
  converted_ = self.dtype == compute ? self.data : ctx.scratch<uint8_t>(bytes);
  bool started = false, passed = false, apart = false;
  for (int i = 0; i < self.rank; ++i) {
    if (reduction.marked >> i & 1) {
      started = true;
      apart |= passed;
      lines.size *= self.size(i);
    } else {
      passed = started;
      (started ? lines.inner : lines.outer) *= self.size(i);
    }
  }
  if (!apart) return;
  moved_ = ctx.scratch<uint8_t>(bytes);
  lines.outer *= lines.inner;
  lines.inner = 1;
  const View whole(self);
  for (uint32_t reduced = 0; reduced < 2; ++reduced) {
    for (int i = 0; i < self.rank; ++i) {
      if ((reduction.marked >> i & 1) == reduced) order_.push(whole.shape[i], whole.strides[i]);
    }
  }
}

const void* Gathering::load(const Context& ctx) const {
  convert(converted_, compute_, self_.data, self_.dtype, self_.numel());
  if (!moved_) return converted_;
  copy_view(ctx, moved_, View(order_.shape), converted_, order_, element_size(compute_));
  return moved_;
}

}  // namespace edgeling::kernels
