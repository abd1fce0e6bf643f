// Monotonic time, in nanoseconds.
#pragma once

#include <stdint.h>
#include <time.h>

namespace edgeling::runner {

constexpr uint64_t kSecond = 1000000000;

inline uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_nsec);
}

}  // namespace edgeling::runner
