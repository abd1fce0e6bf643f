// Moving a byte of a flatbuffer breaks every offset that spans it, so most mutations here change numbers in place.
#include "core/base.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" __attribute__((no_sanitize("coverage"))) size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                                                                   size_t max_size, unsigned seed) {
  uint64_t state = seed;
  const auto below = [&state](uint64_t bound) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % bound;
  };
  if (size < 8 || below(8) == 0) return LLVMFuzzerMutate(data, size, max_size);
  for (uint64_t edits = 1 + below(2) * below(4); edits > 0; --edits) {
    constexpr size_t kWidths[] = {1, 4, 4, 8};
    const size_t width = kWidths[below(4)];
    uint8_t* place = data + below(size / width) * width;
    uint64_t number = 0;
    memcpy(&number, place, width);
    const uint64_t power = uint64_t{1} << below(8 * width), sign = uint64_t{1} << (8 * width - 1);
    const uint64_t choices[] = {0,     below(8),  below(40), number + 1, number - 1, 0 - below(4),
                                power, power - 1, 0 - power, sign,       sign - 1,   number * 2};
    memcpy(place, &choices[below(sizeof choices / sizeof *choices)], width);
  }
  return size;
}
