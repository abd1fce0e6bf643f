// Attention's two matrix products, in float or rounded to int16. Both classes work in one thread's buffer:
//
//   bytes(job)                                  the size of that buffer
//   pack(batch, head)                           prepares one head's keys and values
//   score(queries, keys, scores, factors)       scores[r] * factors[r] are the products of query r with so many keys
//   mix(weights, sums, rows, out, factors)      out[r] * factors[r] is the sum of the values, each times its weight
#pragma once

#include "kernels/cpu/attention.h"

namespace edgeling::kernels {

// Eight of the GEMM's tiles: enough to pay for reading the keys and values, and few enough for the scores to stay
// cached.
constexpr int64_t kAttentionRows = 48;

inline int64_t score_stride(const Attention& job) { return round_up(job.key.tokens, kPanel); }

class FloatProducts {
 public:
  static int64_t bytes(const Attention& job);
  FloatProducts(const Microkernels& microkernels, const Attention& job, uint8_t* buffer);

  void pack(int64_t batch, int64_t head) const;
  void score(const Rows& queries, int64_t keys, float* scores, float* factors) const;
  void mix(const float* weights, const float* sums, int64_t rows, float* out, float* factors) const;

 private:
  const Microkernels& microkernels_;
  const Attention& job_;
  float *keys_, *values_, *widened_;
};

// Each query and key is scaled to the same length, each column of the values to the same peak, and each row of weights
// to the same sum or peak. Those are the largest at which no sum can leave an int32.
class RoundedProducts {
 public:
  static bool suits(const Microkernels& microkernels, const Attention& job);
  static int64_t bytes(const Attention& job);
  RoundedProducts(const Microkernels& microkernels, const Attention& job, uint8_t* buffer);

  void pack(int64_t batch, int64_t head) const;
  void score(const Rows& queries, int64_t keys, float* scores, float* factors) const;
  void mix(const float* weights, const float* sums, int64_t rows, float* out, float* factors) const;

 private:
  struct Layout;
  void multiply(int64_t rows, int64_t depth, const int16_t* panels, int64_t columns, const float* scales,
                Epilogue to) const;

  const Microkernels& microkernels_;
  const FloatKernels& floats_;
  const IntegerKernels& integers_;
  const Attention& job_;
  int16_t *keys_, *values_, *rows_;
  float *key_scales_, *value_scales_, *zeros_;
};

}  // namespace edgeling::kernels
