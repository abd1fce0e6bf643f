// The structures that a tokenizer's tables are made of, which tokenizing/lookups.py writes.
//
// They are read in place, and nothing is verified at load. Instead every read is checked, and one that is out of range
// gives zero. Damaged tables may thus give wrong tokens, but cannot make a lookup leave them or loop.
#pragma once

#include "core/flatbuffer.h"
#include "tasks/tokenizer/utf8.h"

namespace edgeling::tasks {

// What a search gives when it finds nothing.
constexpr uint32_t kAbsent = UINT32_MAX;

inline Bytes bytes_field(flat::Table table, int field) {
  const flat::Vector<uint8_t> vector = table.vector<uint8_t>(field);
  return {vector.data, vector.size};
}

// The bytes from `start` to `end`, or none if they are not all there.
inline Bytes slice(Bytes bytes, size_t start, size_t end) {
  return start < end && end <= bytes.size ? Bytes{bytes.data + start, end - start} : Bytes{};
}

// Unsigned numbers of 1 to 4 bytes each. Four spare bytes follow them, so that any one is read by one 32-bit load.
class Numbers {
 public:
  Numbers() = default;
  explicit Numbers(flat::Table table) {
    enum { kWidth, kData };
    const uint8_t width = table.scalar<uint8_t>(kWidth);
    const Bytes bytes = bytes_field(table, kData);
    if (width < 1 || width > 4 || bytes.size < 4) return;
    data_ = bytes.data;
    size_ = (bytes.size - 4) / width;
    width_ = width;
    mask_ = UINT32_MAX >> (32 - 8 * width);
  }

  size_t size() const { return size_; }
  uint32_t operator[](size_t i) const { return i < size_ ? unchecked(i) : 0; }

  // Among the ascending numbers from `start` to `end`, the index of the last that is at most `number`, or kAbsent.
  uint32_t last_at_most(size_t start, size_t end, uint32_t number) const {
    if (start >= end || end > size_ || unchecked(start) > number) return kAbsent;
    for (size_t count = end - start; count > 1; count -= count / 2) {
      const size_t middle = start + count / 2;
      start = unchecked(middle) <= number ? middle : start;
    }
    return static_cast<uint32_t>(start);
  }

 private:
  uint32_t unchecked(size_t i) const { return load_unaligned<uint32_t>(data_ + i * width_) & mask_; }

  const uint8_t* data_ = nullptr;
  size_t size_ = 0;
  uint32_t width_ = 0, mask_ = 0;
};

// A number for every code point or token id, stored as ranges of keys that share one.
class RangeMap {
 public:
  RangeMap() = default;
  explicit RangeMap(flat::Table table) : starts_(table.table(kStarts)), values_(table.table(kValues)) {}

  uint32_t operator[](uint32_t key) const {
    return values_[key < kDirectKeys ? key : starts_.last_at_most(kDirectKeys, starts_.size(), key)];
  }

 private:
  enum { kStarts, kValues };
  static constexpr uint32_t kDirectKeys = 128;  // Each is a range of its own, so ASCII needs no search.

  Numbers starts_, values_;
};

// A number for some pairs of numbers. The pairs are sorted, and `starts` tells where those of each left one begin.
class PairMap {
 public:
  PairMap() = default;
  explicit PairMap(flat::Table table)
      : starts_(table.table(kStarts)), rights_(table.table(kRights)), values_(table.table(kValues)) {}

  uint32_t find(uint32_t left, uint32_t right) const {
    const uint32_t index = rights_.last_at_most(starts_[left], starts_[left + 1], right);
    return index != kAbsent && rights_[index] == right ? values_[index] : kAbsent;
  }

 private:
  enum { kStarts, kRights, kValues };

  Numbers starts_, rights_, values_;
};

// Strings of bytes, by their index.
class Strings {
 public:
  Strings() = default;
  explicit Strings(flat::Table table) : starts_(table.table(kStarts)), data_(bytes_field(table, kData)) {}

  Bytes operator[](uint32_t index) const { return slice(data_, starts_[index], starts_[index + 1]); }

 private:
  enum { kStarts, kData };

  Numbers starts_;
  Bytes data_;
};

// A number for some strings, found byte by byte. Nodes are numbered level by level, so a node's children are
// neighbours, and come after it. A walk that leaves the trie stays at kAbsent.
class Trie {
 public:
  static constexpr uint32_t kRoot = 0;

  Trie() = default;
  explicit Trie(flat::Table table)
      : labels_(bytes_field(table, kLabels)),
        first_children_(table.table(kFirstChildren)),
        values_(table.table(kValues)) {}

  bool empty() const { return labels_.size <= 1; }

  // That of the string which ends at this node, or kAbsent. It is stored plus one.
  uint32_t value(uint32_t node) const { return values_[node] - 1; }

  uint32_t after_byte(uint32_t node, uint8_t byte) const {
    const uint32_t first = first_children_[node];
    if (first <= node) return kAbsent;
    const Bytes labels = slice(labels_, first, first_children_[node + 1]);
    if (labels.size == 1) return labels[0] == byte ? first : kAbsent;
    const void* label = labels.size ? memchr(labels.data, byte, min<size_t>(labels.size, 256)) : nullptr;
    return label ? static_cast<uint32_t>(static_cast<const uint8_t*>(label) - labels_.data) : kAbsent;
  }

  uint32_t after_bytes(uint32_t node, Bytes bytes) const {
    for (uint8_t byte : bytes) node = after_byte(node, byte);
    return node;
  }

  uint32_t after_character(uint32_t node, uint32_t code) const {
    for (uint8_t byte : Utf8Bytes(code)) node = after_byte(node, byte);
    return node;
  }

 private:
  enum { kLabels, kFirstChildren, kValues };

  Bytes labels_;
  Numbers first_children_, values_;
};

}  // namespace edgeling::tasks
