// An array that grows, for the tasks, whose inputs have no size that a file could plan for.
#pragma once

#include "core/memory.h"

namespace edgeling::tasks {

// Its items are plain data. It keeps its memory when it shrinks, so that calls of like size allocate nothing. Where a
// function returns false, memory was refused, and `Memory::report` explains that.
template <class T>
class List {
 public:
  explicit List(Memory& memory) : memory_(memory) {}
  List(const List&) = delete;
  ~List() {
    if (data_) memory_.release(data_);
  }

  [[nodiscard]] bool reserve(uint64_t count) { return count <= capacity_ || grow(count); }

  // New items are not cleared.
  [[nodiscard]] bool resize(uint64_t count) {
    if (!reserve(count)) return false;
    size_ = static_cast<size_t>(count);
    return true;
  }

  [[nodiscard]] bool assign(uint64_t count, T item) {
    if (!resize(count)) return false;
    for (T& each : *this) each = item;
    return true;
  }

  [[nodiscard]] bool push(T item) {
    if (!reserve(uint64_t{size_} + 1)) return false;
    data_[size_++] = item;
    return true;
  }

  // The items must lie outside this list.
  [[nodiscard]] bool append(const T* items, size_t count) {
    if (!reserve(uint64_t{size_} + count)) return false;
    if (count) memcpy(data_ + size_, items, count * sizeof(T));
    size_ += count;
    return true;
  }

  void shrink(size_t count) { size_ = min(size_, count); }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t i) const { return data_[i]; }
  T& last() const { return data_[size_ - 1]; }

 private:
  __attribute__((noinline)) bool grow(uint64_t count) {
    const uint64_t wanted = max<uint64_t>(count, uint64_t{capacity_} + capacity_ / 2 + 16);
    T* larger = static_cast<T*>(memory_.block(wanted > UINT64_MAX / sizeof(T) ? UINT64_MAX : wanted * sizeof(T)));
    if (!larger) return false;
    if (size_) memcpy(larger, data_, size_ * sizeof(T));
    if (data_) memory_.release(data_);
    data_ = larger;
    capacity_ = static_cast<size_t>(wanted);
    return true;
  }

  Memory& memory_;
  T* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

}  // namespace edgeling::tasks
