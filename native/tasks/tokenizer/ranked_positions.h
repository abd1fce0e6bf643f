// A priority queue of positions in a text.
#pragma once

#include "tasks/list.h"

namespace edgeling::tasks {

// Gives the lowest rank first, and the leftmost among equals. It is a binary heap.
class RankedPositions {
 public:
  struct Entry {
    uint32_t rank, position;
  };

  explicit RankedPositions(Memory& memory) : keys_(memory) {}

  void clear() { keys_.clear(); }
  bool empty() const { return keys_.size() == 0; }

  [[nodiscard]] bool push(uint32_t rank, uint32_t position) {
    const uint64_t key = uint64_t{rank} << 32 | position;
    size_t hole = keys_.size();
    if (!keys_.push(key)) return false;
    for (; hole > 0 && keys_[(hole - 1) / 2] > key; hole = (hole - 1) / 2) keys_[hole] = keys_[(hole - 1) / 2];
    keys_[hole] = key;
    return true;
  }

  Entry pop() {
    const uint64_t lowest = keys_[0], moved = keys_.last();
    const size_t size = keys_.size() - 1;
    size_t hole = 0;
    for (size_t child = 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && keys_[child + 1] < keys_[child]) ++child;
      if (moved <= keys_[child]) break;
      keys_[hole] = keys_[child];
      hole = child;
    }
    keys_[hole] = moved;
    keys_.shrink(size);
    return {static_cast<uint32_t>(lowest >> 32), static_cast<uint32_t>(lowest)};
  }

 private:
  List<uint64_t> keys_;
};

}  // namespace edgeling::tasks
