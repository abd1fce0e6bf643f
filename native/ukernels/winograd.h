// The transforms of Winograd's F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3), with the points 0, 1, -1 (2, -2) and infinity.
// Each works on one vector of channels: along the lines of a tile, then down its columns.
#pragma once

#include "ukernels/float_epilogue.h"

namespace edgeling {
namespace {

template <int kSize>
struct Winograd;

template <>
struct Winograd<2> {
  static EL_INLINE void weights(const F (&g)[3], F (&u)[4]) {
    u[0] = g[0], u[1] = (g[0] + g[2] + g[1]) * 0.5f, u[2] = (g[0] + g[2] - g[1]) * 0.5f, u[3] = g[2];
  }
  static EL_INLINE void input(const F (&d)[4], F (&v)[4]) {
    v[0] = d[0] - d[2], v[1] = d[1] + d[2], v[2] = d[2] - d[1], v[3] = d[3] - d[1];
  }
  static EL_INLINE void output(const F (&m)[4], F (&y)[2]) { y[0] = m[0] + m[1] + m[2], y[1] = m[1] - m[2] + m[3]; }
};

template <>
struct Winograd<4> {
  static EL_INLINE F times_plus(float factor, F a, F b) { return mul_add(splat(factor), a, b); }

  static EL_INLINE void weights(const F (&g)[3], F (&u)[6]) {
    const F outer = g[0] + g[2], weighted = times_plus(4, g[2], g[0]);
    u[0] = g[0] * 0.25f, u[5] = g[2];
    u[1] = (outer + g[1]) * (-1.0f / 6), u[2] = (outer - g[1]) * (-1.0f / 6);
    u[3] = times_plus(2, g[1], weighted) * (1.0f / 24), u[4] = times_plus(-2, g[1], weighted) * (1.0f / 24);
  }
  static EL_INLINE void input(const F (&d)[6], F (&v)[6]) {
    const F even_one = times_plus(-4, d[2], d[4]), odd_one = times_plus(-4, d[1], d[3]);
    const F even_two = d[4] - d[2], odd_two = d[3] - d[1];
    v[0] = times_plus(4, d[0] - d[2], even_two), v[5] = times_plus(-4, odd_two, d[5] - d[3]);
    v[1] = even_one + odd_one, v[2] = even_one - odd_one;
    v[3] = times_plus(2, odd_two, even_two), v[4] = times_plus(-2, odd_two, even_two);
  }
  static EL_INLINE void output(const F (&m)[6], F (&y)[4]) {
    const F sum_one = m[1] + m[2], gap_one = m[1] - m[2], sum_two = m[3] + m[4], gap_two = m[3] - m[4];
    y[0] = m[0] + sum_one + sum_two, y[1] = times_plus(2, gap_two, gap_one);
    y[2] = times_plus(4, sum_two, sum_one), y[3] = times_plus(8, gap_two, gap_one) + m[5];
  }
};

// Applies a transform of kIn values to kOut along both axes, from read(y, x) to write(y, x, value).
template <int kIn, int kOut, void kTransform(const F (&)[kIn], F (&)[kOut]), class Read, class Write>
EL_INLINE void transform_tile(Read read, Write write) {
  F half[kOut][kIn];
  EL_UNROLL for (int y = 0; y < kIn; ++y) {
    F line[kIn], result[kOut];
    EL_UNROLL for (int x = 0; x < kIn; ++x) line[x] = read(y, x);
    kTransform(line, result);
    EL_UNROLL for (int x = 0; x < kOut; ++x) half[x][y] = result[x];
  }
  EL_UNROLL for (int x = 0; x < kOut; ++x) {
    F result[kOut];
    kTransform(half[x], result);
    EL_UNROLL for (int y = 0; y < kOut; ++y) write(y, x, result[y]);
  }
}

template <int kSize>
void transform_weights(const float* taps, int64_t tap_stride, int64_t steps, float* to, int64_t plane) {
  for (int64_t i = 0; i < steps * kPanel; i += kLanes) {
    transform_tile<3, kSize + 2, Winograd<kSize>::weights>(
        [=](int y, int x) EL_LAMBDA { return load(taps + (y * 3 + x) * tap_stride + i); },
        [=](int y, int x, F value) EL_LAMBDA { store(to + (y * (kSize + 2) + x) * plane + i, value); });
  }
}

template <int kSize>
bool transform_input(const WinogradTiles& tiles, const float* image, int64_t top, int64_t left, float* to) {
  constexpr int kSpan = kSize + 2;
  const int64_t channels = tiles.channels, height = tiles.height, width = tiles.width, plane = tiles.plane;
  F poison{};  // Stays zero while every value is finite.
  for (int64_t tile = tiles.first; tile < tiles.first + tiles.count; ++tile, to += round_up(channels, kPanel)) {
    const int64_t y0 = tile / tiles.per_line * kSize - top, x0 = tile % tiles.per_line * kSize - left;
    const int64_t corner = (y0 * width + x0) * channels;
    const auto transform = [&](auto inside) EL_LAMBDA {
      for_vectors(channels, [&](int64_t c, auto lanes) EL_LAMBDA {
        transform_tile<kSpan, kSpan, Winograd<kSize>::input>(
            [&](int y, int x) EL_LAMBDA {
              return inside(y, x) ? load(image + (corner + (y * width + x) * channels + c), lanes) : F{};
            },
            [&](int y, int x, F value) EL_LAMBDA {
              store(to + (y * kSpan + x) * plane + c, value);
              // Along each axis, every input has a part in the first value or the last.
              if (y % (kSpan - 1) == 0 && x % (kSpan - 1) == 0) poison += value - value;
            });
      });
    };
    if (y0 >= 0 && x0 >= 0 && y0 + kSpan <= height && x0 + kSpan <= width) {
      transform([](int, int) EL_LAMBDA { return true; });
    } else {
      transform([&](int y, int x) EL_LAMBDA { return uint64_t(y0 + y) < uint64_t(height) && uint64_t(x0 + x) < uint64_t(width); });
    }
  }
  return fold_lanes(poison, [](F a, F b) { return a + b; })[0] == 0;
}

template <int kSize>
void transform_output(const WinogradTiles& tiles, const float* from, const Epilogue& epilogue) {
  constexpr int kSpan = kSize + 2;
  const int64_t channels = tiles.channels, plane = tiles.plane, stride = epilogue.stride, line = tiles.width * stride;
  const F low = splat(epilogue.low), high = splat(epilogue.high);
  const float *bias = epilogue.bias, *residual = static_cast<const float*>(epilogue.residual);
  float* out = static_cast<float*>(epilogue.out);
  for (int64_t tile = tiles.first; tile < tiles.first + tiles.count; ++tile, from += round_up(channels, kPanel)) {
    const int64_t y0 = tile / tiles.per_line * kSize, x0 = tile % tiles.per_line * kSize, corner = y0 * line + x0 * stride;
    const int64_t height = min<int64_t>(kSize, tiles.height - y0), width = min<int64_t>(kSize, tiles.width - x0);
    for_vectors(channels, [&](int64_t c, auto lanes) EL_LAMBDA {
      const F shift = bias ? load(bias + c, lanes) : F{};
      transform_tile<kSpan, kSize, Winograd<kSize>::output>(
          [&](int y, int x) EL_LAMBDA { return load(from + (y * kSpan + x) * plane + c, lanes); },
          [&](int y, int x, F value) EL_LAMBDA {
            if (y >= height || x >= width) return;
            const int64_t at = corner + y * line + x * stride + c;
            value += shift;
            if (residual) value += load(residual + at, lanes);
            store(out + at, clamp(value, low, high), lanes);
          });
    });
    for (int64_t y = 0; epilogue.activation != Activation::kClamp && y < height; ++y) {
      activate_rows(out + corner + y * line, out + corner + y * line, stride, width, channels, epilogue);
    }
  }
}

void winograd_weights(int64_t size, const float* taps, int64_t tap_stride, int64_t steps, float* to, int64_t plane) {
  (size == 2 ? transform_weights<2> : transform_weights<4>)(taps, tap_stride, steps, to, plane);
}

bool winograd_input(const WinogradTiles& tiles, const float* image, int64_t top, int64_t left, float* to) {
  return (tiles.size == 2 ? transform_input<2> : transform_input<4>)(tiles, image, top, left, to);
}

void winograd_output(const WinogradTiles& tiles, const float* from, const Epilogue& epilogue) {
  (tiles.size == 2 ? transform_output<2> : transform_output<4>)(tiles, from, epilogue);
}

}  // namespace
}  // namespace edgeling
