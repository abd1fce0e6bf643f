// The inner loops of the int8 layers. loops.cpp has them in plain C++, and helium.cpp for Arm's M-profile vectors.
#pragma once

#include "kernels/mcu/fixed_point.h"

#if defined(__ARM_FEATURE_MVE) && !defined(EDGELING_NO_HELIUM)
#define EDGELING_HELIUM 1
#else
#define EDGELING_HELIUM 0
#endif

namespace edgeling::kernels::mcu {

// For a count of at least 1. A call of memcpy or memset costs more than the few bytes that a window's line may have.
#if EDGELING_HELIUM
inline void copy_bytes(int8_t* to, const int8_t* from, int32_t count) {
  __asm__ volatile("dlstp.8 lr, %2\n1: vldrb.8 q0, [%1], #16\nvstrb.8 q0, [%0], #16\nletp lr, 1b"
                   : "+&r"(to), "+&r"(from)
                   : "r"(count)
                   : "q0", "lr", "memory");
}
inline void fill_bytes(int8_t* to, int32_t value, int32_t count) {
  __asm__ volatile("vdup.8 q0, %1\ndlstp.8 lr, %2\n1: vstrb.8 q0, [%0], #16\nletp lr, 1b"
                   : "+&r"(to)
                   : "r"(value), "r"(count)
                   : "q0", "lr", "memory");
}
#else
inline void copy_bytes(int8_t* to, const int8_t* from, int32_t count) {
  if (count >= 16) {
    memcpy(to, from, static_cast<size_t>(count));
  } else {
    for (volatile int8_t* next = to; count; --count) *next++ = *from++;
  }
}
inline void fill_bytes(int8_t* to, int32_t value, int32_t count) { memset(to, value, static_cast<size_t>(count)); }
#endif

// Columns are summed into a buffer of this many, and then finished together.
constexpr int32_t kStrip = 64;

// How each column's sum becomes a result.
struct Epilogue {
  const int32_t* bias;
  const int32_t* factors;  // Null if the result is the int32 sum itself.
  int32_t factor_step;     // 0 if all columns have one factor.
  Levels levels;

  void store(void* out, int32_t place, int32_t column, int32_t sum) const {
    sum = wrapping_add(sum, bias[column]);
    if (factors) {
      static_cast<int8_t*>(out)[place] = levels.store(scale(sum, Factor::unpack(factors[column * factor_step])));
    } else {
      static_cast<int32_t*>(out)[place] = sum;
    }
  }

  void* advance(void* out, int32_t count) const { return static_cast<int8_t*>(out) + (factors ? count : 4 * count); }
  Epilogue from(int32_t column) const {
    return {bias + column, factors ? factors + column * factor_step : nullptr, factor_step, levels};
  }
};

// Stores `count` columns of one row, from `column` on, with the correction taken off their sums.
void finish(const Epilogue& epilogue, int32_t column, const int32_t* sums, int32_t count, int32_t correction,
            void* out);

// result[row][column] = epilogue(sum of rows[row][k] * (weights[column][k] - weight_zero_point))
struct Product {
  const int8_t* weights;
  int32_t depth, columns, weight_zero_point;
  int32_t out_stride;  // In elements, from row to row.
  Epilogue epilogue;
  int16_t* pair;  // Scratch for 2 * depth, if there is more than one row.
};

void multiply(const Product& product, const int8_t* rows, int32_t count, void* out);

// The first channel of a pixel, and of the weights that it meets.
struct Tap {
  const int8_t *input, *weights;
};

struct Depthwise {
  int32_t channels, zero_point, weight_zero_point;
  Epilogue epilogue;
};

// One pixel of the result.
void multiply_channels(const Depthwise& layer, const Tap* taps, const Tap* end, void* out);

// The sum of centered[k] * (weights[k] - weight_zero_point).
int32_t dot(const int16_t* centered, const int8_t* weights, int32_t weight_zero_point, int32_t depth);

// result = ((a * gain + b * other_gain + offset) >> shift), where offset holds the zero points and the rounding.
struct Sum {
  int32_t gain, other_gain, offset, shift;
  Levels levels;

  int8_t of(int32_t a, int32_t b) const { return levels.store((a * gain + b * other_gain + offset) >> shift); }
};

void add_rows(const Sum& sum, const int8_t* a, const int8_t* b, int32_t count, int8_t* out);

// Quantizes as many of the first elements as the processor has a faster way for, and returns their number.
int32_t quantize_some(const float* input, int32_t count, float factor, Levels levels, int8_t* out);

// For pooling.
void add_to(int32_t* sums, const int8_t* row, int32_t count);
void raise_to(int8_t* largest, const int8_t* row, int32_t count);

}  // namespace edgeling::kernels::mcu
