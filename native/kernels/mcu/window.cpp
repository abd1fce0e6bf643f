#include "kernels/mcu/window.h"

namespace edgeling::kernels::mcu {
namespace {

constexpr int32_t kLongest = 1 << 28;  // So that a sum of a few lengths fits.

bool within(int64_t value, int32_t least) { return value >= least && value <= kLongest; }

bool read_axis(Axis& axis, int64_t input, int64_t kernel, int64_t stride, int64_t before, int64_t after,
               int64_t dilation, bool transposed) {
  if (!within(input, 1) || !within(kernel, 1) || !within(stride, 1) || !within(dilation, 1) || !within(before, 0) ||
      !within(after, transposed ? -kLongest : 0) || !within((kernel - 1) * dilation, 0) ||
      (transposed && !within(input * stride, 0))) {
    return false;
  }
  const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
  axis = {narrow(input), 0, narrow(kernel), narrow(stride), narrow(before), narrow(after), narrow(dilation)};
  const int32_t span = (axis.kernel - 1) * axis.dilation + 1, padding = axis.before + axis.after;
  const int32_t room = transposed ? (axis.input - 1) * axis.stride + span - padding - 1 : axis.input + padding - span;
  axis.output = (transposed ? room : room / axis.stride) + 1;
  return room >= 0;
}

}  // namespace

Status Window::read(Context& ctx, const Tensor& input, IntList kernel, IntList stride, IntList padding,
                    IntList dilation, bool transposed) {
  EL_REQUIRE(input.rank == 4 && input.capacity <= kMostElements && within(input.size(0), 0) && within(input.size(3), 1),
             "shape {} is not a batch of images", input);
  bool valid = kernel.size == 2 && stride.size == 2 && padding.size == 4 && dilation.size == 2;
  for (int i = 0; i < 2 && valid; ++i) {
    valid = read_axis(i ? x : y, input.size(1 + i), kernel[i], stride[i], padding[i], padding[2 + i], dilation[i],
                      transposed);
  }
  EL_REQUIRE(valid && within(kernel[0] * kernel[1], 1), "its window does not fit an input of shape {}", input);
  batch = static_cast<int32_t>(input.size(0));
  channels = static_cast<int32_t>(input.size(3));
  return kOk;
}

bool Window::suits(const Tensor& weight, int64_t groups) const {
  return weight.rank == 4 && weight.capacity <= kMostElements && within(groups, 1) && within(weight.size(0), 1) &&
         weight.size(1) == y.kernel && weight.size(2) == x.kernel && weight.size(3) * groups == channels &&
         static_cast<int32_t>(weight.size(0)) % static_cast<int32_t>(groups) == 0;
}

}  // namespace edgeling::kernels::mcu
