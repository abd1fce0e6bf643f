#include "core/checksum.h"

namespace edgeling {
namespace {

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F, kPrime3 = 0x165667B19E3779F9,
                   kPrime4 = 0x85EBCA77C2B2AE63, kPrime5 = 0x27D4EB2F165667C5;

uint64_t rotate(uint64_t x, int bits) { return x << bits | x >> (64 - bits); }
EL_SHARED uint64_t absorb(uint64_t lane, uint64_t word) { return rotate(lane + word * kPrime2, 31) * kPrime1; }

}  // namespace

uint64_t checksum(Bytes bytes) {
  const uint8_t *at = bytes.begin(), *end = bytes.end();
  const auto word = [&at](int i) { return load_unaligned<uint64_t>(at + 8 * i); };
  uint64_t hash = kPrime5;
  if (bytes.size >= 32) {
    uint64_t a = kPrime1 + kPrime2, b = kPrime2, c = 0, d = 0 - kPrime1;
    for (; end - at >= 32; at += 32) {
      a = absorb(a, word(0)), b = absorb(b, word(1)), c = absorb(c, word(2)), d = absorb(d, word(3));
    }
    hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    const uint64_t lanes[] = {a, b, c, d};
    for (uint64_t lane : lanes) hash = (hash ^ absorb(0, lane)) * kPrime1 + kPrime4;
  }
  hash += bytes.size;
  for (; end - at >= 8; at += 8) hash = rotate(hash ^ absorb(0, word(0)), 27) * kPrime1 + kPrime4;
  for (; end - at >= 4; at += 4) hash = rotate(hash ^ load_unaligned<uint32_t>(at) * kPrime1, 23) * kPrime2 + kPrime3;
  for (; at < end; ++at) hash = rotate(hash ^ *at * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

}  // namespace edgeling
