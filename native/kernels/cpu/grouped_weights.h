// Group-wise weights, as the file has them.
#pragma once

#include "kernels/cpu/layer.h"

namespace edgeling::kernels {

struct GroupedWeights {
  const uint8_t* blocks;
  const float* factors;
  int64_t depth, groups, panels;
  int bits;

  const uint8_t* panel(int64_t index) const { return blocks + index * groups * weight_block_bytes(bits); }
};

Status read_grouped(Context& ctx, const Tensor& weight, const Tensor& factors, int64_t columns, GroupedWeights& read);

}  // namespace edgeling::kernels
