// The broadcasting loop under every elementwise operator.
//
// An operator is a row function for each compute type. The loop hands it dense rows of that type, converting and
// repeating operands in small buffers where they are not so already.
#pragma once

#include "core/context.h"
#include "core/used_dtypes.h"
#include "kernels/portable/scalar_math.h"

namespace edgeling::kernels {

constexpr int kMostOperands = 3;

// A tensor or a scalar, which must outlive it.
struct Operand {
  const void* data;
  const int64_t* sizes = nullptr;
  DType dtype;
  uint8_t rank = 0;
  bool scalar = false;
  bool exact = false;  // Goes to the compute type without being rounded to the common dtype.

  Operand(const Tensor& tensor) : data(tensor.data), sizes(tensor.sizes), dtype(tensor.dtype), rank(tensor.rank) {}
  Operand(const Scalar& number)
      : data(&number.value.integer),
        dtype(number.is_float()  ? DType::kFloat64
              : number.is_bool() ? DType::kBool
                                 : DType::kInt64),
        scalar(true) {}
};

// PyTorch multiplies float16 by 1e5 without first rounding the factor to infinity.
inline Operand exact_if_single(Operand operand) {
  operand.exact = operand.rank == 0;
  return operand;
}

// As torch.result_type.
DType common_dtype(const Operand& a, const Operand& b);

// `out` may be one of `in`, but overlaps none in part.
struct Row {
  void* out;
  const void* in[kMostOperands];
  int64_t count;
  const void* closure;
};

// A null function means that the operator is not defined for those dtypes.
struct Formula {
  void (*float32)(const Row&) = nullptr;  // The 16-bit floats too.
  void (*float64)(const Row&) = nullptr;
  void (*int64)(const Row&) = nullptr;  // Every integer, and bool.
  const void* closure = nullptr;
};

// Casts the operands to `common`, applies the formula, and casts the result to the dtype of `out`.
Status map_rows(Context& ctx, const Formula& formula, Span<const Operand> operands, DType common, Tensor& out);

enum Domain { kFloats = 1, kIntegers = 2, kNumbers = kFloats | kIntegers };

template <class T, int kArity, class Function>
void apply_to_row(const Row& row) {
  const Function function = *static_cast<const Function*>(row.closure);
  T* out = static_cast<T*>(row.out);
  const T* a = static_cast<const T*>(row.in[0]);
  [[maybe_unused]] const T* b = static_cast<const T*>(row.in[1]);
  [[maybe_unused]] const T* c = static_cast<const T*>(row.in[2]);
  const int64_t count = row.count;
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (kArity == 1) {
      out[i] = static_cast<T>(function(a[i]));
    } else if constexpr (kArity == 2) {
      out[i] = static_cast<T>(function(a[i], b[i]));
    } else {
      out[i] = static_cast<T>(function(a[i], b[i], c[i]));
    }
  }
}

// The rows of a function of single elements, which must outlive the formula.
template <Domain kDomain, int kArity, class Function>
Formula formula_of(const Function& function) {
  Formula formula;
  formula.closure = &function;
  if constexpr ((kDomain & kFloats) != 0) {
    formula.float32 = apply_to_row<float, kArity, Function>;
    if constexpr (is_used(DType::kFloat64)) formula.float64 = apply_to_row<double, kArity, Function>;
  }
  if constexpr ((kDomain & kIntegers) != 0) formula.int64 = apply_to_row<int64_t, kArity, Function>;
  return formula;
}

template <Domain kDomain, class Function, class... Operands>
Status map_as(Context& ctx, DType common, Tensor& out, const Function& function, const Operands&... operands) {
  const Operand list[] = {operands...};
  return map_rows(ctx, formula_of<kDomain, sizeof...(operands)>(function), {list, sizeof...(operands)}, common, out);
}

// For the operators whose result has the common dtype.
template <Domain kDomain, class Function, class... Operands>
Status map(Context& ctx, Tensor& out, const Function& function, const Operands&... operands) {
  return map_as<kDomain>(ctx, out.dtype, out, function, operands...);
}

// Defines a kernel's Tensor and Scalar overloads with one body, which sees `ctx`, `a`, `b` and `out`.
#define EL_BINARY_KERNEL(name)                                                                                         \
  static Status name##_operands(Context& ctx, const Operand& a, const Operand& b, Tensor& out);                        \
  Status name(Context& ctx, const Tensor& a, const Tensor& b, Tensor& out) { return name##_operands(ctx, a, b, out); } \
  Status name(Context& ctx, const Tensor& a, Scalar b, Tensor& out) { return name##_operands(ctx, a, b, out); }        \
  static Status name##_operands(Context& ctx, const Operand& a, const Operand& b, Tensor& out)

}  // namespace edgeling::kernels
