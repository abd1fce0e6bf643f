// The slots that instructions read and write, and the forms in which kernels receive them.
#pragma once

#include "core/tensor.h"

namespace edgeling {

// Numbered as the file's KernelTypes union.
enum class Tag : uint8_t {
  kNone = 1,
  kInt,
  kBool,
  kDouble,
  kTensor,
  kString,
  kIntList,
  kDoubleList,
  kBoolList,
  kTensorList,
  kOptionalTensorList,
};

struct Value {
  Tag tag;
  uint32_t length;  // Of a string or a list.
  union {
    int64_t integer;  // Bools too.
    double real;
    Tensor* tensor;
    const char* characters;
    const int32_t* slots;  // Lists of integers and of tensors name other values; -1 is None.
    const double* reals;
    const uint8_t* flags;
  };

  static Value of_int(int64_t integer) { return {Tag::kInt, 0, {integer}}; }
  static Value of_bool(bool flag) { return {Tag::kBool, 0, {flag}}; }
  static Value of_double(double real) {
    Value value{Tag::kDouble, 0, {}};
    value.real = real;
    return value;
  }

  bool is_scalar() const { return tag == Tag::kInt || tag == Tag::kBool || tag == Tag::kDouble; }
};

// An int, a bool or a float.
struct Scalar {
  Value value;

  bool is_float() const { return value.tag == Tag::kDouble; }
  bool is_bool() const { return value.tag == Tag::kBool; }
  double to_double() const { return is_float() ? value.real : static_cast<double>(value.integer); }
  int64_t to_int() const {
    int64_t integer;
    store(&integer, DType::kInt64);
    return integer;
  }
  // Writes it as one element of a dtype that is not complex.
  void store(void* element, DType dtype) const {
    convert(element, dtype, &value.integer, is_float() ? DType::kFloat64 : DType::kInt64, 1);
  }
};

struct IntList {
  const Value* values = nullptr;
  const int32_t* slots = nullptr;
  int64_t size = 0;

  int64_t operator[](int64_t i) const { return values[slots[i]].integer; }
  Shape shape() const {
    Shape result;
    for (int64_t i = 0; i < size; ++i) result.push((*this)[i]);
    return result;
  }
};

struct TensorList {
  const Value* values = nullptr;
  const int32_t* slots = nullptr;
  int64_t size = 0;

  Tensor& operator[](int64_t i) const { return *values[slots[i]].tensor; }
};

struct OptionalTensorList {
  const Value* values = nullptr;
  const int32_t* slots = nullptr;
  int64_t size = 0;

  const Tensor* operator[](int64_t i) const {
    return slots[i] >= 0 && values[slots[i]].tag == Tag::kTensor ? values[slots[i]].tensor : nullptr;
  }
};

using FloatList = Span<const double>;
using BoolList = Span<const uint8_t>;

}  // namespace edgeling
