#include "core/context.h"

namespace edgeling {

struct DerivedEntry {
  DerivedEntry* next;
  const void* source;
  uint64_t recipe;
  int64_t bytes;
  void* data;
};

Status Resources::reserve_scratch(uint64_t bytes, Message& message) {
  if (scratch && bytes <= scratch_bytes) return kOk;
  if (scratch) memory.release(scratch);
  scratch = static_cast<uint8_t*>(memory.block(bytes));
  scratch_bytes = scratch ? bytes : 0;
  return scratch ? kOk : memory.report(message);
}

Status Context::resize(Tensor& out, const Shape& shape) {
  Context& ctx = *this;
  EL_REQUIRE(!out.constant && !out.view, "the result has no memory that can be written");
  EL_REQUIRE(!shape.too_long, "the result has more than {} dimensions", kMaxRank);
  if (shape.rank == out.rank && memcmp(shape.dims, out.sizes, out.rank * sizeof(int64_t)) == 0) return kOk;
  EL_REQUIRE(out.dynamic && shape.rank == out.rank, "the result has shape {}, but the program holds {}", shape, out);
  EL_REQUIRE(out.read_by != call_, "the result is also an input, so its shape cannot change");
  const int64_t count = shape.numel();
  EL_REQUIRE(count >= 0, "{} is not a valid shape", shape);
  EL_REQUIRE(static_cast<uint64_t>(count) * element_size(out.dtype) <= out.capacity,
             "the result has shape {}, but the program has room for {} elements. Export again with a larger bound.",
             shape, out.capacity / element_size(out.dtype));
  memcpy(out.sizes, shape.dims, out.rank * sizeof(int64_t));
  return kOk;
}

void* Context::scratch_bytes(int64_t bytes) {
  constexpr uint64_t kAbsurd = uint64_t{1} << 60;
  const uint64_t offset = scratch_wanted_;
  const uint64_t padded = (min(static_cast<uint64_t>(bytes), kAbsurd) + kAlignment - 1) & ~uint64_t{kAlignment - 1};
  scratch_wanted_ = min(offset + padded, kAbsurd);
  if (scratch_wanted_ > resources_.scratch_bytes) ready_ = false;
  return ready_ ? resources_.scratch + offset : nullptr;
}

Derived<void> Context::derived_bytes(const Tensor& source, uint64_t recipe, int64_t bytes) {
  if (!source.constant) {
    void* data = scratch_bytes(bytes);
    return {data, ready_};
  }
  constexpr size_t kBuckets = 127;
  Memory& memory = resources_.memory;
  if (!resources_.derived) resources_.derived = memory.array<DerivedEntry*>(kBuckets);
  if (resources_.derived) {
    DerivedEntry*& bucket = resources_.derived[reinterpret_cast<uintptr_t>(source.data) % kBuckets];
    for (DerivedEntry* entry = bucket; entry; entry = entry->next) {
      if (entry->source == source.data && entry->recipe == recipe && entry->bytes == bytes) return {entry->data, false};
    }
    DerivedEntry* entry = memory.array<DerivedEntry>(1);
    if (void* data = entry ? memory.block(static_cast<uint64_t>(bytes)) : nullptr) {
      *entry = {bucket, source.data, recipe, bytes, data};
      bucket = entry;
      platform::expect_writes(data, static_cast<size_t>(bytes));
      return {data, true};
    }
  }
  out_of_memory_ = true;
  ready_ = false;
  return {nullptr, false};
}

}  // namespace edgeling
