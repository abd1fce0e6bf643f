// A window that slides over NHWC images.
#pragma once

#include "kernels/mcu/fixed_point.h"

namespace edgeling::kernels::mcu {

struct Axis {
  int32_t input, output, kernel, stride, before, after, dilation;

  // Where the first tap of this output lies. It is negative in the padding.
  int32_t start(int32_t position) const { return position * stride - before; }
  bool holds(int32_t position) const { return static_cast<uint32_t>(position) < static_cast<uint32_t>(input); }

  // For a transposed window: calls visit(tap, input position) for each tap that reaches this output.
  template <class Visit>
  void for_each_source(int32_t position, const Visit& visit) const {
    int32_t source = (position + before) / stride;
    for (int32_t tap = 0, reach = position + before; tap < kernel && reach >= 0; ++tap, reach -= dilation) {
      while (source * stride > reach) --source;
      if (source * stride == reach && source < input) visit(tap, source);
    }
  }
};

struct Window {
  int32_t batch, channels;
  Axis y, x;

  // `padding` is top, left, bottom, right. A transposed window crops by it, and its last two may be negative.
  Status read(Context& ctx, const Tensor& input, IntList kernel, IntList stride, IntList padding, IntList dilation,
              bool transposed = false);

  Shape result(int64_t columns) const { return Shape::of(batch, y.output, x.output, columns); }
  int32_t image_size() const { return y.input * x.input * channels; }
  int32_t taps() const { return y.kernel * x.kernel; }

  // Calls visit(image, output line, output column), in the order of the result.
  template <class T, class Visit>
  void for_each_pixel(const T* images, const Visit& visit) const {
    for (int32_t n = 0; n < batch; ++n, images += image_size()) {
      for (int32_t line = 0; line < y.output; ++line) {
        for (int32_t column = 0; column < x.output; ++column) visit(images, line, column);
      }
    }
  }

  // Calls visit(tap, offset in the image) for each tap of this output that meets the image.
  template <class Visit>
  void for_each_tap(int32_t line, int32_t column, const Visit& visit) const {
    for (int32_t i = 0, down = y.start(line); i < y.kernel; ++i, down += y.dilation) {
      if (!y.holds(down)) continue;
      for (int32_t j = 0, across = x.start(column); j < x.kernel; ++j, across += x.dilation) {
        if (x.holds(across)) visit(i * x.kernel + j, (down * x.input + across) * channels);
      }
    }
  }

  template <class Visit>
  void for_each_transposed_tap(int32_t line, int32_t column, const Visit& visit) const {
    y.for_each_source(line, [&](int32_t i, int32_t down) {
      x.for_each_source(
          column, [&](int32_t j, int32_t across) { visit(i * x.kernel + j, (down * x.input + across) * channels); });
    });
  }

  // Whether the weights are [columns][y][x][channels of a group].
  bool suits(const Tensor& weight, int64_t groups) const;
};

}  // namespace edgeling::kernels::mcu
