// One call of attention, and the two ways to compute it.
#pragma once

#include "kernels/cpu/stored_heads.h"

namespace edgeling::kernels {

struct Attention {
  int64_t batch = 0, heads = 0, key_heads = 0;
  Heads query{}, out{};
  StoredHeads key{}, value{};
  Heads mask{};             // Added to the scores.
  HeadsOf<uint8_t> open{};  // In its place: which keys each query sees. The scale is then positive.
  float scale = 1;
  float cap = 0;  // If there is one, a scaled score s becomes cap * tanh(s / cap).
  bool causal = false, zero_when_masked = false;

  float inverse(float sum) const { return sum == 0 && zero_when_masked ? 0 : 1 / sum; }

  // Turns products into scores, but for a last factor, which it returns.
  float apply_cap(const FloatKernels& kernels, float* products, int64_t count, float factor) const {
    if (cap == 0) return scale * factor;
    Epilogue tanh;
    tanh.activation = Activation::kTanh;
    kernels.scale(products, scale * factor / cap, count);
    kernels.activate(products, products, count, tanh);
    return cap;
  }
};

// For one query of each head, and no mask to add. It reads keys and values once, where they lie.
class SingleTokenAttention {
 public:
  SingleTokenAttention(Context& ctx, const Attention& job);
  void run(const Context& ctx, const Attention& job) const;

 private:
  int64_t most_chunks_;
  float *values_, *maxima_, *sums_;  // For each chunk of each head.
  ThreadBuffers widened_;            // A chunk of narrow keys and values.
};

}  // namespace edgeling::kernels
