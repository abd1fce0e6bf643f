// Memory from the static arena, in place of core/memory.cpp. It is handed out in order, and taken back all at once.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunused-private-field"  // Those for a caller's allocator.
#endif

#include "firmware/program.h"

namespace edgeling {
namespace {

size_t used;

void* take(uint64_t bytes, size_t alignment, uint64_t& total) {
  const size_t start = (used + alignment - 1) & ~(alignment - 1), size = firmware::kArena.size;
  if (start > size || bytes > size - start) return nullptr;
  total = used = start + static_cast<size_t>(bytes);
  return firmware::kArena.data + start;
}

}  // namespace

void firmware::clear_arena() { used = 0; }

void* Memory::block(uint64_t bytes) { return take(refused_ = bytes, firmware::kBlockAlignment, total_); }

void* Memory::small(uint64_t bytes) {
  void* memory = take(refused_ = bytes, firmware::kArrayAlignment, total_);
  return memory ? memset(memory, 0, static_cast<size_t>(bytes)) : nullptr;
}

void Memory::release(void*) {}
void Memory::release_all() { firmware::clear_arena(); }

Status Memory::report(Message& message) const {
  return message.set(EDGELING_ERROR_MEMORY,
                     "the static arena has no room for {} more bytes. Load the program once, or export it with static "
                     "shapes.",
                     refused_);
}

}  // namespace edgeling
