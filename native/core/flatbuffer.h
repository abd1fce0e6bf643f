// A flatbuffer reader that checks every offset. A bad one marks the buffer as damaged and reads as an absent field, so
// a caller can read on, and test `damaged` before it trusts the result.
#pragma once

#include "core/base.h"

namespace edgeling::flat {

struct Buffer {
  Bytes bytes;
  bool damaged = false;

  EL_SHARED bool holds(uint64_t position, uint64_t size) {
    if (position <= bytes.size && size <= bytes.size - position) return true;
    damaged = true;
    return false;
  }

  template <class T>
  T read(uint64_t position) {
    return holds(position, sizeof(T)) ? load_unaligned<T>(bytes.data + position) : T{};
  }

  // Where the offset at this position points, or 0.
  size_t follow(size_t position) {
    const uint64_t target = uint64_t{position} + read<uint32_t>(position);
    return holds(target, 4) ? static_cast<size_t>(target) : 0;
  }
};

template <class T>
struct Vector {
  const uint8_t* data = nullptr;
  size_t size = 0;

  T operator[](size_t i) const { return load_unaligned<T>(data + i * sizeof(T)); }
};

class Table;

struct Tables {
  Buffer* buffer = nullptr;
  size_t position = 0;
  size_t size = 0;

  // An index out of range gives an absent table.
  Table operator[](size_t i) const;
};

// Fields are numbered in the schema's order. A union takes two numbers: its tag, then its table.
class Table {
 public:
  Table() = default;
  Table(Buffer* buffer, size_t position) : buffer_(buffer), position_(position) {}
  static Table root(Buffer& buffer) { return {&buffer, buffer.follow(0)}; }

  explicit operator bool() const { return position_ != 0; }

  template <class T>
  EL_SHARED T scalar(int field) const {
    const size_t at = locate(field);
    return at ? buffer_->read<T>(at) : T{};
  }

  Table table(int field) const { return {buffer_, target(field)}; }

  template <class T>
  Vector<T> vector(int field) const {
    const size_t at = target(field);
    if (!at) return {};
    const uint32_t size = buffer_->read<uint32_t>(at);
    if (!buffer_->holds(at + 4, uint64_t{size} * sizeof(T))) return {};
    return {buffer_->bytes.data + at + 4, size};
  }

  Text text(int field) const {
    const Vector<char> characters = vector<char>(field);
    return characters.data ? Text(reinterpret_cast<const char*>(characters.data), characters.size) : Text();
  }

  Tables tables(int field) const {
    const Vector<uint32_t> offsets = vector<uint32_t>(field);
    if (!offsets.data) return {};
    return {buffer_, static_cast<size_t>(offsets.data - buffer_->bytes.data), offsets.size};
  }

 private:
  size_t locate(int field) const;
  size_t target(int field) const;

  Buffer* buffer_ = nullptr;
  size_t position_ = 0;
};

}  // namespace edgeling::flat
