// Lets a kernel that is written for float, double and int64_t take every real dtype.
#pragma once

#include "core/used_dtypes.h"
#include "kernels/portable/scalar_math.h"
#include "kernels/portable/strided.h"

namespace edgeling::kernels {

template <class T>
constexpr DType kDTypeOf = math::kIsInteger<T> ? DType::kInt64
                           : sizeof(T) == 4    ? DType::kFloat32
                                               : DType::kFloat64;

// A tensor's elements as T: its own memory if it holds T, and scratch if not. Make it before asking `ready`, and for a
// result after `resize`.
template <class T>
class Staged {
 public:
  Staged(Context& ctx, const Tensor& tensor)
      : tensor_(&tensor),
        data_(tensor.dtype == kDTypeOf<T> ? static_cast<T*>(tensor.data) : ctx.scratch<T>(tensor.numel())) {}
  Staged(Context& ctx, const Tensor* optional) {
    if (optional) *this = Staged(ctx, *optional);
  }

  // For an argument. Null if it is absent.
  const T* load() const {
    if (tensor_) convert(data_, kDTypeOf<T>, tensor_->data, tensor_->dtype, tensor_->numel());
    return data_;
  }

  // For a result: write to `data`, then `store`.
  T* data() const { return data_; }
  void store() const { convert(tensor_->data, tensor_->dtype, data_, kDTypeOf<T>, tensor_->numel()); }

 private:
  const Tensor* tensor_ = nullptr;
  T* data_ = nullptr;
};

constexpr DType compute_dtype(DType dtype) {
  return dtype == DType::kFloat64 ? dtype : is_float(dtype) ? DType::kFloat32 : DType::kInt64;
}

// Call `body` with a zero of the type in which `dtype` is computed.
template <class Body>
Status with_float_type([[maybe_unused]] DType dtype, const Body& body) {
  if constexpr (is_used(DType::kFloat64)) {
    if (dtype == DType::kFloat64) return body(double{});
  }
  return body(float{});
}
template <class Body>
Status with_compute_type(DType dtype, const Body& body) {
  return is_float(dtype) ? with_float_type(dtype, body) : body(int64_t{});
}

// What sums and products of T are kept in.
template <class T>
struct Accumulator {
  using Type = double;
};
template <>
struct Accumulator<int64_t> {
  using Type = int64_t;
};
template <class T>
using Wide = typename Accumulator<T>::Type;

}  // namespace edgeling::kernels
