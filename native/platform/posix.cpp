// Memory, files and the clock on POSIX systems.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core/memory.h"
#include "core/platform.h"

namespace edgeling::platform {
namespace {

void* allocate(void*, size_t bytes) {
  void* memory;
  return posix_memalign(&memory, kAlignment, bytes) ? nullptr : memory;
}

constexpr edgeling_allocator kAllocator{allocate, [](void*, void* memory) { free(memory); }, nullptr};

Status map_descriptor(int descriptor, Bytes& file, Message& message) {
  struct stat facts;
  if (fstat(descriptor, &facts) || !S_ISREG(facts.st_mode)) {
    return message.set(EDGELING_ERROR_PROGRAM,
                       "this is a folder or a device, not a file. Give the path of a .pte file.");
  }
  if (facts.st_size == 0) return kOk;
  const size_t size = static_cast<size_t>(facts.st_size);
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) {
    return message.set(EDGELING_ERROR_PROGRAM, "the file cannot be mapped: {}. Load it from memory.", strerror(errno));
  }
  file = {static_cast<const uint8_t*>(data), size};
  return kOk;
}

}  // namespace

const edgeling_allocator* default_allocator() { return &kAllocator; }

void expect_writes([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef __linux__
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE. A kernel before 5.14 refuses it, which does no harm.
  const uintptr_t page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE)), start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = (start + page - 1) / page * page, end = (start + bytes) / page * page;
  if (end > first) madvise(reinterpret_cast<void*>(first), end - first, kPopulateWrite);
#endif
}

Status map_file(const char* path, Bytes& file, Message& message) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    return message.set(EDGELING_ERROR_PROGRAM, "the file cannot be opened: {}. Check the path.", strerror(errno));
  }
  const Status status = map_descriptor(descriptor, file, message);
  close(descriptor);
  return status;
}

void unmap_file(Bytes file) {
  if (file.data) munmap(const_cast<uint8_t*>(file.data), file.size);
}

uint64_t nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1000000000 + static_cast<uint64_t>(now.tv_nsec);
}

}  // namespace edgeling::platform
