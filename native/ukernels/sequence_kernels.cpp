// One instruction set's sequence microkernels. The build names the table in EDGELING_TABLE.
#include "ukernels/butterflies.h"
#include "ukernels/complex_rows.h"
#include "ukernels/gates.h"
#include "ukernels/sequences.h"
#include "ukernels/state_product.h"

namespace edgeling {
namespace {

void widen_rows(const int8_t* __restrict levels, const float* scales, int64_t rows, int64_t count,
                float* __restrict to) {
  for (int64_t r = 0; r < rows; ++r, levels += count, to += count) {
    const float scale = scales[r];
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(levels[i]) * scale;
  }
}

}  // namespace

extern const SequenceKernels EDGELING_TABLE;
const SequenceKernels EDGELING_TABLE = {
    quantize_state, multiply_state, apply_gates, kLanes, transform_lines, multiply_complex, untangle, widen_rows,
};

}  // namespace edgeling
