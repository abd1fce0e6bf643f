#include "core/memory.h"

namespace edgeling {

void* Memory::block(uint64_t bytes) {
  void* memory = nullptr;
  if (bytes <= limit_ - total_ && bytes <= SIZE_MAX / 2) {
    memory = allocator_.allocate(allocator_.user_data, static_cast<size_t>(bytes) + kAlignment);
  }
  if (!memory) {
    refused_ = bytes;
    return nullptr;
  }
  Header* header = static_cast<Header*>(memory);
  *header = {blocks_, bytes};
  blocks_ = header;
  total_ += bytes;
  return static_cast<uint8_t*>(memory) + kAlignment;
}

void Memory::release(void* block) {
  for (Header** link = &blocks_; *link; link = &(*link)->next) {
    Header* header = *link;
    if (reinterpret_cast<uint8_t*>(header) + kAlignment != block) continue;
    *link = header->next;
    total_ -= header->bytes;
    if (allocator_.release) allocator_.release(allocator_.user_data, header);
    return;
  }
}

void Memory::release_all() {
  while (blocks_) release(reinterpret_cast<uint8_t*>(blocks_) + kAlignment);
}

void* Memory::small(uint64_t bytes) {
  constexpr size_t kChunk = 4096 - kAlignment;
  void* memory;
  if (bytes > kChunk / 4) {
    memory = block(bytes);
  } else {
    const size_t padded = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), 8));
    if (!spare_ || padded > spare_bytes_) {
      spare_ = static_cast<uint8_t*>(block(kChunk));
      spare_bytes_ = kChunk;
      if (!spare_) return nullptr;
    }
    memory = spare_;
    spare_ += padded;
    spare_bytes_ -= padded;
  }
  return memory ? memset(memory, 0, static_cast<size_t>(bytes)) : nullptr;
}

Status Memory::report(Message& message) const {
  if (refused_ > limit_ - total_) {
    return message.set(EDGELING_ERROR_MEMORY,
                       "the program needs {} bytes beyond the {} that it has, and the limit is {}. Raise memory_limit, "
                       "or export again with smaller bounds.",
                       refused_, total_, limit_);
  }
  return message.set(EDGELING_ERROR_MEMORY,
                     "out of memory: {} bytes were refused. Free some memory, or export again with smaller bounds.",
                     refused_);
}

}  // namespace edgeling
