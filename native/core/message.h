// Error text, built without allocation.
#pragma once

#include "core/tensor.h"

namespace edgeling {

// What may stand for a `{}`: an integer, text, a dtype or a shape.
struct Detail {
  enum class Kind : uint8_t { kInteger, kText, kShape } kind;
  int64_t number;
  const void* pointer = nullptr;

  Detail(long long value) : kind(Kind::kInteger), number(value) {}
  Detail(unsigned long long value) : Detail(static_cast<long long>(min<unsigned long long>(value, INT64_MAX))) {}
  Detail(long value) : Detail(static_cast<long long>(value)) {}
  Detail(unsigned long value) : Detail(static_cast<unsigned long long>(value)) {}
  Detail(int value) : Detail(static_cast<long long>(value)) {}
  Detail(unsigned value) : Detail(static_cast<long long>(value)) {}
  Detail(Text text) : kind(Kind::kText), number(static_cast<int64_t>(text.size)), pointer(text.data) {}
  Detail(const char* text) : Detail(Text(text)) {}
  Detail(DType dtype) : Detail(dtype_name(dtype)) {}
  Detail(const Shape& shape) : kind(Kind::kShape), number(shape.rank), pointer(shape.dims) {}
  Detail(const Tensor& tensor) : kind(Kind::kShape), number(tensor.rank), pointer(tensor.sizes) {}
};

// Writes to the caller's edgeling_error, if there is one. Text past its end is dropped.
class Message {
 public:
  explicit Message(edgeling_error* error) : error_(error) {
    if (error_) error_->message[0] = 0;
  }

  // Replaces the text, and returns the status.
  template <class... Details>
  Status set(Status status, const char* format, const Details&... details) {
    if (error_) error_->message[0] = 0;
    return prefix(status, format, details...);
  }

  // Puts more text before what is there, and returns the status.
  template <class... Details>
  Status prefix(Status status, const char* format, const Details&... details) {
    const Detail list[] = {Detail(details)..., Detail(0)};
    insert(format, {list, sizeof...(details)});
    return status;
  }

 private:
  void insert(const char* format, Span<const Detail> details);

  edgeling_error* error_;
};

}  // namespace edgeling
