// One of the model's inputs, and its memory.
#pragma once

#include "tasks/list.h"
#include "tasks/record.h"

namespace edgeling::tasks {

class InputTensor {
 public:
  explicit InputTensor(Memory& memory) : bytes_(memory) {}

  // Makes room for a signal of this shape. False if memory was refused.
  bool start(const Input& input, const Shape& signal) {
    value = {};
    value.dtype = static_cast<int32_t>(input.dtype);
    for (int i = 0; i < input.leading.rank; ++i) value.sizes[value.rank++] = input.leading[i];
    for (int i = 0; i < signal.rank; ++i) value.sizes[value.rank++] = signal[i];
    if (!bytes_.resize(product(input.leading.numel(), signal.numel(), element_size(input.dtype)))) return false;
    signal_bytes_ = static_cast<size_t>(signal.numel()) * element_size(input.dtype);
    value.data = bytes_.data();
    value.capacity = bytes_.size();
    return true;
  }

  // Converts elements into the signal, from this position on.
  void write(int64_t position, const void* from, DType dtype, int64_t count) {
    convert(bytes_.data() + position * element_size(value.dtype), static_cast<DType>(value.dtype), from, dtype, count);
  }

  // Repeats the signal to fill a batch of a fixed size.
  void finish() {
    for (size_t at = signal_bytes_; at < bytes_.size(); at += signal_bytes_)
      memcpy(&bytes_[at], bytes_.data(), signal_bytes_);
  }

  edgeling_value value{};

 private:
  List<uint8_t> bytes_;
  size_t signal_bytes_ = 0;
};

}  // namespace edgeling::tasks
