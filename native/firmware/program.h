// What the generated files define: the program, and an arena that is as large as loading it takes.
#pragma once

#include "core/model.h"

extern "C" const unsigned char edgeling_program[];
extern "C" const size_t edgeling_program_size;

namespace edgeling::firmware {

extern const Span<uint8_t> kArena;

constexpr size_t kBlockAlignment = 16, kArrayAlignment = 8;

// What the loader takes for an array of T, and for a block. The sizes of its records depend on the processor, so the
// generator counts them, and leaves the sum to the compiler.
template <class T>
constexpr size_t array(size_t count) {
  return static_cast<size_t>(round_up(static_cast<int64_t>(count * sizeof(T)), kArrayAlignment));
}
constexpr size_t block(size_t bytes) { return array<char>(bytes) + kBlockAlignment - kArrayAlignment; }

void clear_arena();

}  // namespace edgeling::firmware
