// Attention's operands.
#pragma once

#include "kernels/cpu/layer.h"

namespace edgeling::kernels {

// Some of the heads of a tensor that is [batch][heads][tokens][features] or [batch][tokens][heads][features].
template <class Element>
struct HeadsOf {
  Element* data;
  int64_t tokens, features;
  int64_t batch_stride, head_stride, token_stride;

  Element* at(int64_t batch, int64_t head, int64_t token) const {
    return data + batch * batch_stride + head * head_stride + token * token_stride;
  }
};
using Heads = HeadsOf<float>;

Status read_heads(Context& ctx, const Tensor& tensor, bool tokens_first, int64_t first, int64_t count, int64_t batch,
                  Heads& heads);

// What a row of a boolean mask leaves open.
struct Opening {
  int64_t begin = 0, end;  // All outside of these is closed.
  bool gaps = false;       // So is something between them.

  explicit Opening(int64_t size) : end(size) {}
  Opening(const uint8_t* row, int64_t size);
};

// Sets the scores that a row of a boolean mask closes to minus infinity.
void close_gaps(const uint8_t* row, float* scores, int64_t count);

}  // namespace edgeling::kernels
