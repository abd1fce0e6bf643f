// The inner loops in plain C++, for a processor with about a dozen registers.
#include "kernels/mcu/loops.h"

#if !EDGELING_HELIUM

namespace edgeling::kernels::mcu {
namespace {

// Has the value computed here, as a whole word. GCC would otherwise do all of a tile's loads and products first, and
// spill them. A desktop's compiler is left free to vectorize.
template <class T>
inline void pin([[maybe_unused]] T& value) {
#if UINTPTR_MAX == UINT32_MAX
  __asm__ volatile("" : "+r"(value));
#endif
}

// Xtensa cannot load a signed byte. Flipping the top bit takes one instruction where extending the sign takes two, and
// gives the level plus 128, which the zero point makes up for.
#if defined(__XTENSA__)
constexpr int32_t kLift = 128;
inline int32_t lifted(const int8_t* level) {
  int32_t word = *reinterpret_cast<const uint8_t*>(level);
  pin(word);
  return word ^ 128;
}
#else
constexpr int32_t kLift = 0;
inline int32_t lifted(const int8_t* level) { return *level; }
#endif

inline void accumulate(uint32_t& sum, int32_t a, int32_t b) {
  sum += static_cast<uint32_t>(a * b);
  pin(sum);
}

// The tiles are functions of their own, so that nothing else competes for their registers.
// Two rows, interleaved and widened, by two columns.
__attribute__((noinline)) void tile_2x2(const int16_t* pair, const int8_t* left, const int8_t* right, int32_t depth,
                                        int32_t* sums) {
  uint32_t a = 0, b = 0, c = 0, d = 0;
  const auto step = [&](int k) {
    const int32_t u = lifted(left + k), v = lifted(right + k);
    accumulate(a, pair[2 * k], u), accumulate(b, pair[2 * k], v);
    accumulate(c, pair[2 * k + 1], u), accumulate(d, pair[2 * k + 1], v);
  };
  for (const int8_t* end = left + (depth & ~3); left != end; left += 4, right += 4, pair += 8) {
    step(0), step(1), step(2), step(3);
  }
  for (int k = 0; k < (depth & 3); ++k) step(k);
  sums[0] = a, sums[1] = b, sums[kStrip] = c, sums[kStrip + 1] = d;
}

__attribute__((noinline)) void tile_1x2(const int8_t* row, const int8_t* left, const int8_t* right, int32_t depth,
                                        int32_t* sums) {
  uint32_t a = 0, b = 0;
  const auto step = [&](int k) { accumulate(a, row[k], lifted(left + k)), accumulate(b, row[k], lifted(right + k)); };
  for (const int8_t* end = left + (depth & ~3); left != end; left += 4, right += 4, row += 4) {
    step(0), step(1), step(2), step(3);
  }
  for (int k = 0; k < (depth & 3); ++k) step(k);
  sums[0] = a, sums[1] = b;
}

template <int kRows>
void multiply_rows(const Product& product, const int8_t* rows, void* out) {
  const int32_t depth = product.depth, columns = product.columns;
  const Epilogue& epilogue = product.epilogue;
  uint32_t corrections[kRows] = {};
  for (int r = 0; r < kRows; ++r) {
    for (int32_t k = 0; k < depth; ++k) {
      corrections[r] += static_cast<uint32_t>(rows[r * depth + k]);
      if (kRows == 2) product.pair[2 * k + r] = rows[r * depth + k];
    }
    corrections[r] *= static_cast<uint32_t>(product.weight_zero_point + kLift);
  }
  int32_t sums[kRows * kStrip];
  for (int32_t column = 0; column < columns; column += kStrip) {
    const int32_t width = min(kStrip, columns - column);
    for (int32_t c = 0; c < width; c += 2) {
      const int8_t *left = product.weights + (column + c) * depth, *right = c + 1 < width ? left + depth : left;
      kRows == 2 ? tile_2x2(product.pair, left, right, depth, sums + c) : tile_1x2(rows, left, right, depth, sums + c);
    }
    for (int r = 0; r < kRows; ++r) {
      finish(epilogue, column, sums + r * kStrip, width, static_cast<int32_t>(corrections[r]),
             epilogue.advance(out, r * product.out_stride));
    }
  }
}

template <int kWidth>
__attribute__((noinline)) void sum_taps(const Tap* tap, const Tap* end, int32_t channel, int32_t zero,
                                        int32_t weight_zero, int32_t* result) {
  uint32_t sums[kWidth] = {};
  for (; tap != end; ++tap) {
    const int8_t *input = tap->input + channel, *weights = tap->weights + channel;
#pragma GCC unroll 4
    for (int c = 0; c < kWidth; ++c) accumulate(sums[c], lifted(input + c) - zero, lifted(weights + c) - weight_zero);
  }
#pragma GCC unroll 4
  for (int c = 0; c < kWidth; ++c) result[c] = sums[c];
}

}  // namespace

void finish(const Epilogue& given, int32_t column, const int32_t* sums, int32_t count, int32_t correction, void* out) {
  const Epilogue epilogue = given.from(column);
  const auto sum = [&](int32_t i) { return wrapping_add(sums[i], wrapping_product(correction, -1)); };
  const Factor factor = epilogue.factors && !epilogue.factor_step ? Factor::unpack(*epilogue.factors) : Factor{};
  if (factor.shift < 1) {
    for (int32_t i = 0; i < count; ++i) epilogue.store(out, column + i, i, sum(i));
    return;
  }
  int8_t* levels = static_cast<int8_t*>(out) + column;
  for (int32_t i = 0; i < count; ++i) {
    levels[i] = epilogue.levels.store(scale(wrapping_add(sum(i), epilogue.bias[i]), factor));
  }
}

void multiply(const Product& product, const int8_t* rows, int32_t count, void* out) {
  for (; count >= 2; count -= 2, rows += 2 * product.depth) {
    multiply_rows<2>(product, rows, out);
    if (count > 2) out = product.epilogue.advance(out, 2 * product.out_stride);
  }
  if (count) multiply_rows<1>(product, rows, out);
}

void multiply_channels(const Depthwise& layer, const Tap* taps, const Tap* end, void* out) {
  const int32_t zero = layer.zero_point + kLift, weight_zero = layer.weight_zero_point + kLift;
  int32_t sums[kStrip];
  for (int32_t first = 0; first < layer.channels; first += kStrip) {
    const int32_t width = min(kStrip, layer.channels - first);
    int32_t done = 0;
    for (; done + 4 <= width; done += 4) sum_taps<4>(taps, end, first + done, zero, weight_zero, sums + done);
    for (; done < width; ++done) sum_taps<1>(taps, end, first + done, zero, weight_zero, sums + done);
    finish(layer.epilogue, first, sums, width, 0, out);
  }
}

int32_t dot(const int16_t* centered, const int8_t* weights, int32_t weight_zero_point, int32_t depth) {
  uint32_t sum = 0;
  const int32_t zero = weight_zero_point + kLift;
  for (int32_t k = 0; k < depth; ++k) accumulate(sum, centered[k], lifted(weights + k) - zero);
  return static_cast<int32_t>(sum);
}

void add_rows(const Sum& given, const int8_t* a, const int8_t* b, int32_t count, int8_t* out) {
  const Sum sum = given;
  for (int32_t i = 0; i < count; ++i) out[i] = sum.of(a[i], b[i]);
}

int32_t quantize_some(const float*, int32_t, float, Levels, int8_t*) { return 0; }

void add_to(int32_t* sums, const int8_t* row, int32_t count) {
  for (int32_t i = 0; i < count; ++i) sums[i] += row[i];
}

void raise_to(int8_t* largest, const int8_t* row, int32_t count) {
  for (int32_t i = 0; i < count; ++i) largest[i] = max(largest[i], row[i]);
}

}  // namespace edgeling::kernels::mcu

#endif
