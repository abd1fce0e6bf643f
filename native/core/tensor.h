// Shapes and tensors.
#pragma once

#include "core/dtype.h"

namespace edgeling {

constexpr int kMaxRank = EDGELING_MAX_RANK;

// Sizes or strides. Pushing past kMaxRank marks the shape as too long, and Context::resize refuses it.
struct Shape {
  int rank = 0;
  bool too_long = false;
  int64_t dims[kMaxRank];

  Shape() = default;
  Shape(const int64_t* sizes, int count) {
    for (int i = 0; i < count; ++i) push(sizes[i]);
  }

  template <class... Sizes>
  static Shape of(Sizes... sizes) {
    Shape shape;
    (shape.push(sizes), ...);
    return shape;
  }

  void push(int64_t size) {
    if (rank < kMaxRank) {
      dims[rank++] = size;
    } else {
      too_long = true;
    }
  }

  int64_t& operator[](int64_t i) { return dims[i]; }
  int64_t operator[](int64_t i) const { return dims[i]; }
  bool operator==(const Shape& other) const {
    return rank == other.rank && memcmp(dims, other.dims, rank * sizeof(int64_t)) == 0;
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

  // -1 if a size is negative, or if the sizes that are not zero overflow.
  int64_t numel() const;
  // In elements. dim_order lists the dimensions from outermost to innermost; null is contiguous.
  Shape strides(const uint8_t* dim_order = nullptr) const;
};

// A kernel sees only contiguous tensors, aligned to their element size. It may read nothing past their end.
struct Tensor {
  void* data;
  int64_t* sizes;
  size_t capacity;           // The bytes at data.
  const uint8_t* dim_order;  // Null when contiguous.
  DType dtype;
  uint8_t rank;
  bool constant;     // The data is read-only and the same in every run.
  bool dynamic;      // The sizes may change.
  bool view;         // It has no memory of its own: et_view points it at another tensor's.
  uint32_t read_by;  // The number of the last call that had it as an input.

  // A negative dimension counts from the end.
  int64_t size(int64_t dim) const { return sizes[dim < 0 ? dim + rank : dim]; }
  Shape shape() const { return Shape(sizes, rank); }

  // The product of the sizes from dimension begin up to end.
  int64_t numel(int64_t begin, int64_t end) const {
    int64_t count = 1;
    for (int64_t i = begin; i < end; ++i) count *= sizes[i];
    return count;
  }
  int64_t numel() const { return numel(0, rank); }
  size_t bytes() const { return static_cast<size_t>(numel()) * element_size(dtype); }

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }
  template <class T>
  T* as() {
    return static_cast<T*>(data);
  }
};

// Copies elements of `element` bytes between two layouts of one shape. Strides are in elements, and may be zero or
// negative. Neither side need be aligned.
void copy_strided(void* to, const int64_t* to_strides, const void* from, const int64_t* from_strides,
                  const Shape& shape, size_t element);

}  // namespace edgeling
