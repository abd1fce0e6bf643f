// Parts of a vector for instruction sets without mask registers. The including header has defined kLanes, F, I,
// load_bytes and store_bytes.
#pragma once

namespace edgeling {
namespace {

constexpr bool kMasks = false;

struct Part {
  int64_t count;
};

EL_INLINE Part part(int64_t count) { return {count}; }

// Copies fewer than kLanes elements without a call, which would spill every vector register.
template <class T>
EL_INLINE void copy_few(T* to, const T* from, int64_t count) {
  EL_UNROLL for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if (count <= 0 || !(count & piece)) continue;
    memcpy(to, from, piece * sizeof(T));
    to += piece, from += piece;
  }
}

EL_INLINE F load(const float* from, Part lanes) {
  if (lanes.count >= kLanes) return load_unaligned<F>(from);
  float staged[kLanes] = {};
  copy_few(staged, from, lanes.count);
  return load_unaligned<F>(staged);
}

EL_INLINE void store(float* to, F value, Part lanes) {
  if (lanes.count >= kLanes) return void(memcpy(to, &value, sizeof value));
  float staged[kLanes];
  memcpy(staged, &value, sizeof value);
  copy_few(to, staged, lanes.count);
}

EL_INLINE I load_bytes(const uint8_t* from, Part lanes) {
  if (lanes.count >= kLanes) return load_bytes(from);
  uint8_t staged[kLanes] = {};
  copy_few(staged, from, lanes.count);
  return load_bytes(staged);
}

EL_INLINE void store_bytes(uint8_t* to, I value, Part lanes) {
  if (lanes.count >= kLanes) return store_bytes(to, value);
  uint8_t staged[kLanes];
  store_bytes(staged, value);
  copy_few(to, staged, lanes.count);
}

}  // namespace
}  // namespace edgeling
