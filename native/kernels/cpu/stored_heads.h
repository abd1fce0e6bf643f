// Attention's keys and values, which a cache may hold in fewer bits.
#pragma once

#include "kernels/cpu/heads.h"

namespace edgeling::kernels {

// Strides count elements, as in `Heads`.
struct StoredHeads {
  const void* data;
  int64_t tokens, features;
  int64_t batch_stride, head_stride, token_stride;
  DType dtype;          // float32, float16 or int8
  const float* scales;  // For int8: one for each row of features, in the order of the rows.

  bool is_narrow() const { return dtype != DType::kFloat32; }
  // The floats of the room that `rows` needs.
  int64_t room(int64_t count) const { return is_narrow() ? product(count, features) : 0; }

  // These tokens of one head, as floats. Narrow ones are widened into the room, which should fit in L1.
  Rows rows(const Microkernels& microkernels, int64_t batch, int64_t head, int64_t first, int64_t count,
            float* room) const;

  // Leaves out the tokens before `begin`, and those from `end` on.
  void keep(int64_t begin, int64_t end);
};

// `scales` is given exactly for int8.
Status read_stored_heads(Context& ctx, const Tensor& tensor, const Tensor* scales, bool tokens_first, int64_t first,
                         int64_t count, int64_t batch, StoredHeads& heads);

}  // namespace edgeling::kernels
