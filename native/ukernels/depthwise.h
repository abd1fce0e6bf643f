// Depthwise convolution, for floats and bytes alike: sums of up to 512 products of bytes are exact in float.
//
// A tile is a few neighbouring pixels of one line, by one vector of channels. Each input vector is loaded once for each
// line of the kernel, and goes into every sum whose window holds it. The `Form` gives the Element, the sums' `start`
// and their `write`.
#pragma once

#include "ukernels/activation.h"

namespace edgeling {
namespace {

// A kernel width of 0 stands for any window.
template <class Form, int kPixels, int kWidth, int kStride>
void convolve_pixels(const Depthwise& job, int64_t line, int64_t x) {
  using Element = typename Form::Element;
  const Window& window = job.window;
  const int64_t height = window.height, width = kWidth ? kWidth : window.width, channels = job.channels;
  const int64_t table_step = window.dilation_y * job.table_width;
  const void* const* corner = job.pixels + line * window.stride_y * job.table_width + x * window.stride_x;

  for_vectors(channels, [&](int64_t c, auto lanes)
  EL_LAMBDA {
    F sums[kPixels][1];
    const F start = Form::start(job.epilogue, c, lanes);
    EL_UNROLL for (int i = 0; i < kPixels; ++i) sums[i][0] = start;
    const float* weights = job.weights + c / kPanel * height * width * kPanel + c % kPanel;
    const void* const* pixels = corner;
    const auto pixel = [&](int64_t i) EL_LAMBDA { return load_real(static_cast<const Element*>(pixels[i]) + c, lanes); };
    int64_t y = height;
    do {
      if constexpr (kWidth > 0) {
        F taps[kWidth];
        EL_UNROLL for (int k = 0; k < kWidth; ++k) taps[k] = load(weights + k * kPanel);
        EL_UNROLL for (int column = 0; column < (kPixels - 1) * kStride + kWidth; ++column) {
          F value = pixel(column);
          EL_KEEP_IN_REGISTER(value);
          EL_UNROLL for (int i = 0; i < kPixels; ++i) {
            const int k = column - i * kStride;
            if (k >= 0 && k < kWidth) sums[i][0] = mul_add(value, taps[k], sums[i][0]);
          }
        }
      } else {
        for (int64_t k = 0; k < width; ++k) {
          const F tap = load(weights + k * kPanel);
          EL_UNROLL for (int i = 0; i < kPixels; ++i) {
            sums[i][0] = mul_add(pixel(i * window.stride_x + k * window.dilation_x), tap, sums[i][0]);
          }
        }
      }
      pixels += table_step;
      weights += width * kPanel;
    } while (--y);
    Form::write(sums, job.epilogue, line * job.width + x, c, sizeof lanes == sizeof(Part) ? channels - c : kLanes);
  });
}

// The last tile of a line overlaps the one before it. Seven divides most networks' widths, and eight the others'.
template <class Form, int kWidth, int kStride>
void convolve_lines(const Depthwise& job) {
  const int64_t width = job.width;
  const int64_t pixels = width < 4 ? 1 : width < 7 ? 4 : round_up(width, 7) < round_up(width, 8) ? 7 : 8;
  const auto tile = pixels == 1   ? convolve_pixels<Form, 1, 0, 0>
                    : pixels == 4 ? convolve_pixels<Form, 4, 0, 0>
                    : pixels == 7 ? convolve_pixels<Form, 7, kWidth, kStride>
                                  : convolve_pixels<Form, 8, kWidth, kStride>;
  for (int64_t x = 0; x < width; x += pixels) {
    for (int64_t line = 0; line < job.lines; ++line) tile(job, line, min(x, width - pixels));
  }
}

template <class Form>
void convolve_depthwise(const Depthwise& job) {
  const Window& window = job.window;
  const auto is = [&](int width, int stride) {
    return window.width == width && window.stride_x == stride && window.dilation_x == 1;
  };
  if (is(3, 1)) return convolve_lines<Form, 3, 1>(job);
  if (is(3, 2)) return convolve_lines<Form, 3, 2>(job);
  if (is(5, 1)) return convolve_lines<Form, 5, 1>(job);
  if (is(5, 2)) return convolve_lines<Form, 5, 2>(job);
  if (is(7, 1)) return convolve_lines<Form, 7, 1>(job);
  if (is(7, 2)) return convolve_lines<Form, 7, 2>(job);
  convolve_lines<Form, 0, 0>(job);
}

}  // namespace
}  // namespace edgeling
