// The inner loops for Helium, which has eight vectors of 16 bytes. Tails are predicated, so nothing is read past an
// end.
#include "kernels/mcu/loops.h"

#if EDGELING_HELIUM

#include <arm_mve.h>

namespace edgeling::kernels::mcu {
namespace {

#define EL_INLINE inline __attribute__((always_inline))

// Four factors. `scale` gives the bits that the scalar function does.
struct Factors {
  int32x4_t multiplier, left, right;

  EL_INLINE explicit Factors(int32x4_t words) {
    const int32x4_t field = vandq_s32(words, vdupq_n_s32(63)), shift = vsubq_s32(vdupq_n_s32(32), field);
    multiplier = veorq_s32(words, field);
    left = vmaxq_s32(shift, vdupq_n_s32(0));
    right = vsubq_n_s32(vsubq_s32(shift, left), 1);
  }

  EL_INLINE int32x4_t scale(int32x4_t sums) const {
    return vrshlq_s32(vmulhq_s32(vqshlq_s32(sums, left), multiplier), right);
  }
};

EL_INLINE int32x4_t clamp(int32x4_t steps, const Levels& levels) {
  const int32x4_t level = vaddq_n_s32(steps, levels.zero_point);
  return vminq_s32(vmaxq_s32(level, vdupq_n_s32(levels.low)), vdupq_n_s32(levels.high));
}

// One row by four columns: four scalar accumulators, which must be even registers, and five pointers.
EL_INLINE void tile_1x4(const int8_t* row, const int8_t* weights, int32_t depth, int32_t* sums) {
  const int8_t *second = weights + depth, *third = second + depth, *fourth = third + depth;
  int32_t a = 0, b = 0, c = 0, d = 0;
  __asm__ volatile(
      "dlstp.8 lr, %[depth]\n"
      "1:\n"
      "vldrb.8 q0, [%[row]], #16\n"
      "vldrb.8 q1, [%[first]], #16\n"
      "vmladava.s8 %[a], q0, q1\n"
      "vldrb.8 q1, [%[second]], #16\n"
      "vmladava.s8 %[b], q0, q1\n"
      "vldrb.8 q1, [%[third]], #16\n"
      "vmladava.s8 %[c], q0, q1\n"
      "vldrb.8 q1, [%[fourth]], #16\n"
      "vmladava.s8 %[d], q0, q1\n"
      "letp lr, 1b\n"
      : [a] "+&Te"(a), [b] "+&Te"(b), [c] "+&Te"(c), [d] "+&Te"(d), [row] "+&r"(row), [first] "+&r"(weights),
        [second] "+&r"(second), [third] "+&r"(third), [fourth] "+&r"(fourth)
      : [depth] "r"(depth)
      : "q0", "q1", "lr", "memory");
  __asm__ volatile("strd %1, %2, [%0]\nstrd %3, %4, [%0, #8]" : : "r"(sums), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}

int32_t tile_1x1(const int8_t* row, const int8_t* weights, int32_t depth) {
  int32_t sum = 0;
  for (int32_t k = 0; k < depth; k += 16) {
    const mve_pred16_t live = vctp8q(static_cast<uint32_t>(depth - k));
    sum = vmladavaq_s8(sum, vldrbq_z_s8(row + k, live), vldrbq_z_s8(weights + k, live));
  }
  return sum;
}

__attribute__((noinline)) void sum_strip(const int8_t* row, const int8_t* weights, int32_t depth, int32_t* sums,
                                         int32_t count) {
  for (const int32_t* end = sums + (count & ~3); sums != end; sums += 4, weights += 4 * depth) {
    tile_1x4(row, weights, depth, sums);
  }
  for (int32_t i = 0; i < (count & 3); ++i) sums[i] = tile_1x1(row, weights + i * depth, depth);
}

int32_t total(const int8_t* row, int32_t depth) {
  int32_t sum = 0;
  for (int32_t k = 0; k < depth; k += 16) {
    sum = vaddvaq_s8(sum, vldrbq_z_s8(row + k, vctp8q(static_cast<uint32_t>(depth - k))));
  }
  return sum;
}

// Eight channels in 16-bit lanes, whose even and odd products are summed apart.
struct Lanes {
  int32x4_t even = vdupq_n_s32(0), odd = vdupq_n_s32(0);

  EL_INLINE void add(const Depthwise& layer, int16x8_t levels, int16x8_t weights) {
    const int16x8_t x = vsubq_n_s16(levels, static_cast<int16_t>(layer.zero_point));
    const int16x8_t w = vsubq_n_s16(weights, static_cast<int16_t>(layer.weight_zero_point));
    even = vaddq_s32(even, vmullbq_int_s16(x, w));
    odd = vaddq_s32(odd, vmulltq_int_s16(x, w));
  }

  EL_INLINE void store(int32_t* sums) const {
    const uint32x4_t places = vidupq_n_u32(0, 8);
    vstrwq_scatter_offset_s32(sums, places, even);
    vstrwq_scatter_offset_s32(sums + 1, places, odd);
  }
};

template <bool kTwice>
EL_INLINE void sum_taps(const Depthwise& layer, const Tap* tap, const Tap* end, int32_t channel, int32_t* sums) {
  Lanes first, second;
  for (; tap != end; ++tap) {
    const int8_t *input = tap->input + channel, *weights = tap->weights + channel;
    first.add(layer, vldrbq_s16(input), vldrbq_s16(weights));
    if (kTwice) second.add(layer, vldrbq_s16(input + 8), vldrbq_s16(weights + 8));
  }
  first.store(sums);
  if (kTwice) second.store(sums + 8);
}

void sum_last_taps(const Depthwise& layer, const Tap* tap, const Tap* end, int32_t channel, int32_t* sums) {
  const mve_pred16_t live = vctp16q(static_cast<uint32_t>(layer.channels - channel));
  Lanes lanes;
  for (; tap != end; ++tap) {
    lanes.add(layer, vldrbq_z_s16(tap->input + channel, live), vldrbq_z_s16(tap->weights + channel, live));
  }
  lanes.store(sums);
}

}  // namespace

void finish(const Epilogue& given, int32_t column, const int32_t* sums, int32_t count, int32_t correction, void* out) {
  const Epilogue epilogue = given.from(column);
  int32_t done = 0;
  if (epilogue.factors) {
    int8_t* levels = static_cast<int8_t*>(out) + column;
    const auto each = [&](const auto& factors_at) {
      for (; done + 4 <= count; done += 4) {
        const int32x4_t total = vaddq_s32(vldrwq_s32(sums + done), vldrwq_s32(epilogue.bias + done));
        vstrbq_s32(levels + done, clamp(factors_at(done).scale(vsubq_n_s32(total, correction)), epilogue.levels));
      }
    };
    if (epilogue.factor_step) {
      each([&](int32_t at) { return Factors(vldrwq_s32(epilogue.factors + at)); });
    } else {
      each([one = Factors(vdupq_n_s32(*epilogue.factors))](int32_t) { return one; });
    }
  }
  for (; done < count; ++done)
    epilogue.store(out, column + done, done, wrapping_add(sums[done], wrapping_product(correction, -1)));
}

void multiply(const Product& product, const int8_t* rows, int32_t count, void* out) {
  const int32_t depth = product.depth, zero_point = product.weight_zero_point;
  int32_t sums[kStrip];
  for (int32_t r = 0; r < count; ++r, rows += depth) {
    const int32_t correction = zero_point ? wrapping_product(total(rows, depth), zero_point) : 0;
    for (int32_t column = 0; column < product.columns; column += kStrip) {
      const int32_t width = min(kStrip, product.columns - column);
      sum_strip(rows, product.weights + column * depth, depth, sums, width);
      finish(product.epilogue, column, sums, width, correction, product.epilogue.advance(out, r * product.out_stride));
    }
  }
}

void multiply_channels(const Depthwise& given, const Tap* taps, const Tap* end, void* out) {
  const Depthwise layer = given;
  int32_t sums[kStrip];
  for (int32_t first = 0; first < layer.channels; first += kStrip) {
    const int32_t width = min(kStrip, layer.channels - first);
    int32_t done = 0;
    for (; done + 16 <= width; done += 16) sum_taps<true>(layer, taps, end, first + done, sums + done);
    for (; done + 8 <= width; done += 8) sum_taps<false>(layer, taps, end, first + done, sums + done);
    if (done < width) sum_last_taps(given, taps, end, first + done, sums + done);
    finish(given.epilogue, first, sums, width, 0, out);
  }
}

int32_t dot(const int16_t* centered, const int8_t* weights, int32_t weight_zero_point, int32_t depth) {
  int32_t sum = 0;
  for (int32_t k = 0; k < depth; k += 8) {
    const mve_pred16_t live = vctp16q(static_cast<uint32_t>(depth - k));
    const int16x8_t w = vsubq_n_s16(vldrbq_z_s16(weights + k, live), static_cast<int16_t>(weight_zero_point));
    sum = vmladavaq_s16(sum, vldrhq_z_s16(centered + k, live), w);
  }
  return sum;
}

void add_rows(const Sum& given, const int8_t* a, const int8_t* b, int32_t count, int8_t* out) {
  const Sum sum = given;
  const int32x4_t offset = vdupq_n_s32(sum.offset);
  int32_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const int32x4_t both =
        vmlaq_n_s32(vmlaq_n_s32(offset, vldrbq_s32(a + i), sum.gain), vldrbq_s32(b + i), sum.other_gain);
    vstrbq_s32(out + i, clamp(vshlq_r_s32(both, -sum.shift), sum.levels));
  }
  for (; i < count; ++i) out[i] = sum.of(a[i], b[i]);
}

int32_t quantize_some([[maybe_unused]] const float* input, [[maybe_unused]] int32_t count,
                      [[maybe_unused]] float factor, [[maybe_unused]] Levels levels, [[maybe_unused]] int8_t* out) {
  int32_t done = 0;
#if __ARM_FEATURE_MVE & 2
  // Vectors take a subnormal for zero. It rounds to that anyway, unless the factor is huge.
  for (; done + 4 <= count && factor < 0x1p100f; done += 4) {
    const float32x4_t steps = vmaxnmq_f32(vmulq_n_f32(vldrwq_f32(input + done), factor), vdupq_n_f32(-512.0f));
    vstrbq_s32(out + done, clamp(vcvtnq_s32_f32(vminnmq_f32(steps, vdupq_n_f32(512.0f))), levels));
  }
#endif
  return done;
}

void add_to(int32_t* sums, const int8_t* row, int32_t count) {
  int32_t i = 0;
  for (; i + 4 <= count; i += 4) vstrwq_s32(sums + i, vaddq_s32(vldrwq_s32(sums + i), vldrbq_s32(row + i)));
  for (; i < count; ++i) sums[i] += row[i];
}

void raise_to(int8_t* largest, const int8_t* row, int32_t count) {
  for (int32_t i = 0; i < count; i += 16) {
    const mve_pred16_t live = vctp8q(static_cast<uint32_t>(count - i));
    vstrbq_p_s8(largest + i, vmaxq_s8(vldrbq_z_s8(largest + i, live), vldrbq_z_s8(row + i, live)), live);
  }
}

}  // namespace edgeling::kernels::mcu

#endif
