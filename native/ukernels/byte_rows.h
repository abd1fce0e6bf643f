// Kernels on contiguous rows of quantized values.
#pragma once

#include "ukernels/reduce.h"

namespace edgeling {
namespace {

// Writes real values as the epilogue says, for a clamp.
struct RowWriter {
  void* out;
  bool bytes;
  F low, high;

  explicit RowWriter(const Epilogue& epilogue)
      : out(epilogue.out), bytes(epilogue.out_bytes), low(splat(epilogue.low)), high(splat(epilogue.high)) {}

  template <class Lanes>
  EL_INLINE void operator()(int64_t i, F y, Lanes lanes) const {
    if (bytes) return store_bytes(static_cast<uint8_t*>(out) + i, round_to_int(clamp(y, low, high)), lanes);
    store(static_cast<float*>(out) + i, clamp(y, low, high), lanes);
  }
};

// A NaN becomes `low`, as it does in PyTorch's cast on x86.
void quantize(const float* x, float inverse_scale, float zero_point, float low, float high, uint8_t* y, int64_t count) {
  const F least = splat(low - zero_point), most = splat(high - zero_point);
  const int32_t shift = static_cast<int32_t>(zero_point);
  for_vectors(count, [=](int64_t i, auto lanes)
  EL_LAMBDA {
    const F steps = load(x + i, lanes) * inverse_scale;
    store_bytes(y + i, round_to_int(at_most(select(steps > least, steps, least), most)) + shift, lanes);
  });
}

void dequantize(const uint8_t* x, RowQuantization quantization, float* y, int64_t count) {
  for_vectors(count, [=](int64_t i, auto lanes) EL_LAMBDA {
    store(y + i, (load_real(x + i, lanes) - quantization.zero_point) * quantization.scale, lanes);
  });
}

void range(const float* x, int64_t count, float* low, float* high) {
  F least{}, most{}, poison{};
  for_vectors(count, [&](int64_t i, auto lanes) EL_LAMBDA {
    const F value = load(x + i, lanes);
    least = at_most(least, value), most = at_least(most, value), poison += value - value;
  });
  *low = fold_lanes(least + poison, [](F a, F b) { return select(b != b, b, at_most(a, b)); })[0];
  *high = fold_lanes(most, [](F a, F b) { return at_least(a, b); })[0] + (*low - *low);
}

void byte_arithmetic(Arithmetic kind, const uint8_t* a, RowQuantization of_a, const uint8_t* b, int64_t b_step,
                     RowQuantization of_b, int64_t count, const Epilogue& epilogue) {
  const RowWriter write(epilogue);
  const F offset = splat(epilogue.out_offset), a_scale = splat(of_a.scale), b_scale = splat(of_b.scale);
  const F first_b = splat(count > 0 ? *b : 0);
  for_vectors(count, [=](int64_t i, auto lanes) EL_LAMBDA {
    const F p = load_real(a + i, lanes) - of_a.zero_point;
    const F q = (b_step ? load_real(b + i, lanes) : first_b) - of_b.zero_point;
    write(i, kind == Arithmetic::kAdd ? fma(p, a_scale, fma(q, b_scale, offset)) : fma(p * q, a_scale * b_scale, offset), lanes);
  });
}

void look_up(const uint8_t* x, const uint8_t* table, uint8_t* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = table[x[i]];
}

void widen(const uint8_t* from, int64_t count, int16_t* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

void max_pool_bytes(const Patch& patch, uint8_t* out) {
  const int64_t channels = patch.channels;
  const auto pool = [&](auto zero, int64_t c) EL_LAMBDA {
    for (; c + int64_t{sizeof zero} <= channels; c += sizeof zero) {
      auto most = zero;
      for (int64_t y = 0; y < patch.height; ++y) {
        for (int64_t x = 0; x < patch.width; ++x) {
          const uint8_t* pixel = static_cast<const uint8_t*>(patch.first) + y * patch.step_y + x * patch.step_x;
          const auto value = load_unaligned<decltype(zero)>(pixel + c);
          most = most < value ? value : most;
        }
      }
      memcpy(out + c, &most, sizeof most);
    }
    return c;
  };
  typedef uint8_t Wide __attribute__((vector_size(sizeof(F))));
  typedef uint8_t Narrow __attribute__((vector_size(8)));
  pool(uint8_t{}, pool(Narrow{}, pool(Wide{}, 0)));
}

void sum_pool_bytes(const Patch& patch, float scale, float offset, const Epilogue& epilogue) {
  const RowWriter write(epilogue);
  reduce_patch<uint8_t>(
      patch, 0.0f, [](F sum, F x) EL_LAMBDA { return sum + x; },
      [=](int64_t c, F sum, auto lanes) EL_LAMBDA { write(c, fma(sum, splat(scale), splat(offset)), lanes); });
}

}  // namespace
}  // namespace edgeling
