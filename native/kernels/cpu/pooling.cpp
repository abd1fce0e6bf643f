// Pooling over NHWC images, in float and in bytes.
#include "kernels/cpu/layer_arguments.h"

namespace edgeling::kernels {
namespace {

constexpr int64_t kChannelBlock = 256;       // What a thread takes where there are too few lines to share.
constexpr int64_t kMostBytePatch = 1 << 16;  // A float holds the sum of this many bytes exactly.

// The taps of a window that fall inside an axis.
struct Taps {
  int64_t first, count;

  Taps(int64_t start, int64_t size, int64_t dilation, int64_t extent) {
    if (dilation == 1) {
      first = max<int64_t>(start, 0);
      count = min(start + size, extent) - first;
    } else {
      const int64_t skipped = ceil_div(max<int64_t>(-start, 0), dilation);
      first = start + skipped * dilation;
      count = min(size - skipped, ceil_div(max<int64_t>(extent - first, 0), dilation));
    }
    if (count <= 0) first = count = 0;
  }
};

// Calls pool(patch, y, x, offset in the result) for each output pixel and block of channels.
template <class Pool>
void for_patches(const Context& ctx, const Layer& layer, Pool pool) {
  const Window& window = layer.window;
  const int64_t channels = layer.channels, lines = layer.batch * layer.out_height;
  const int64_t blocks = lines < ctx.threads() ? ceil_div(channels, kChannelBlock) : 1;
  const int64_t work = product(layer.out_width, window.height, window.width, channels / blocks);
  ctx.parallel_ranges(
      lines * blocks, kLeastParallelWork / 4 / max<int64_t>(work, 1), [&](int64_t begin, int64_t end, int) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t line = task / blocks, y = line % layer.out_height, c = task % blocks * kChannelBlock;
          const Taps rows(y * window.stride_y - layer.top, window.height, window.dilation_y, layer.height);
          const int64_t top = (line / layer.out_height * layer.height + rows.first) * layer.width;
          for (int64_t x = 0; x < layer.out_width; ++x) {
            const Taps columns(x * window.stride_x - layer.left, window.width, window.dilation_x, layer.width);
            const Patch patch{
                static_cast<const uint8_t*>(layer.input) + ((top + columns.first) * channels + c) * layer.element(),
                columns.count == 0 ? 0 : rows.count,
                columns.count,
                window.dilation_y * layer.width * channels,
                window.dilation_x * channels,
                blocks == 1 ? channels : min(kChannelBlock, channels - c)};
            pool(patch, y, x, (line * layer.out_width + x) * channels + c);
          }
        }
      });
}

// A mean comes as such a window. Unlike any other, it may be empty, or longer than kLargestWindow.
bool covers_image(const WindowArguments& window, const Layer& layer) {
  return window.kernel.shape() == Shape::of(layer.height, layer.width) && window.dilation.shape() == Shape::of(1, 1) &&
         window.padding.shape() == Shape::of(0, 0, 0, 0);
}

Status read_pooling(Context& ctx, const Tensor& input, const WindowArguments& window, Tensor& out, Layer& layer) {
  EL_TRY(read_input(ctx, input, layer));
  if (covers_image(window, layer)) {
    layer.window = {layer.height, layer.width, 1, 1, 1, 1};
    layer.out_height = layer.out_width = 1;
  } else {
    EL_TRY(read_window(ctx, window, layer));
  }
  return ctx.resize(out, Shape::of(layer.batch, layer.out_height, layer.out_width, layer.channels));
}

// With `overhang`, the padding counts towards the divisor, apart from that many of its last lines and columns.
float divisor(const Layer& layer, const WindowArguments& window, Optional<IntList> overhang, const Patch& patch,
              int64_t y, int64_t x) {
  if (!overhang) return static_cast<float>(patch.height * patch.width);
  const int64_t height = layer.height + window.padding[0] + window.padding[2] - (*overhang)[0];
  const int64_t width = layer.width + window.padding[1] + window.padding[3] - (*overhang)[1];
  return static_cast<float>(min(layer.window.height, height - y * layer.window.stride_y)) *
         static_cast<float>(min(layer.window.width, width - x * layer.window.stride_x));
}

// A float sum drifts with its length. So a large patch is summed in squares, and their sums are added in double.
void average_patch(const FloatKernels& kernels, const Patch& patch, float divisor, float* out) {
  constexpr int64_t kSide = 16;
  if (patch.height <= kSide && patch.width <= kSide) return kernels.sum_pool(patch, divisor, out);
  for (int64_t channel = 0; channel < patch.channels; channel += kChannelBlock) {
    const int64_t channels = min(kChannelBlock, patch.channels - channel);
    float sums[kChannelBlock];
    double totals[kChannelBlock];
    memset(totals, 0, channels * sizeof *totals);
    for (int64_t y = 0; y < patch.height; y += kSide) {
      for (int64_t x = 0; x < patch.width; x += kSide) {
        const float* first = static_cast<const float*>(patch.first) + y * patch.step_y + x * patch.step_x + channel;
        const int64_t height = min(kSide, patch.height - y), width = min(kSide, patch.width - x);
        kernels.sum_pool({first, height, width, patch.step_y, patch.step_x, channels}, 1, sums);
        for (int64_t c = 0; c < channels; ++c) totals[c] += sums[c];
      }
    }
    const double inverse = 1 / static_cast<double>(divisor);
    for (int64_t c = 0; c < channels; ++c) out[channel + c] = static_cast<float>(totals[c] * inverse);
  }
}

bool is_overhang(Optional<IntList> list) {
  const auto is_amount = [](int64_t amount) { return amount >= 0 && amount < kLargestWindow; };
  return !list || (list->size == 2 && is_amount((*list)[0]) && is_amount((*list)[1]));
}

}  // namespace

Status max_pool_nhwc(Context& ctx, const Tensor& input, IntList kernel, IntList stride, IntList padding,
                     IntList dilation, Tensor& out) {
  Layer layer;
  EL_REQUIRE(out.dtype == input.dtype, "the result must be {}", input.dtype);
  EL_TRY(read_pooling(ctx, input, {kernel, stride, padding, dilation}, out, layer));
  if (!ctx.ready()) return kOk;
  const Microkernels& microkernels = ctx.microkernels();
  for_patches(ctx, layer, [&](const Patch& patch, int64_t, int64_t, int64_t at) {
    layer.integer ? microkernels.i8.max_pool(patch, out.as<uint8_t>() + at)
                  : microkernels.f32.max_pool(patch, out.as<float>() + at);
  });
  return kOk;
}

Status avg_pool_nhwc(Context& ctx, const Tensor& input, IntList kernel, IntList stride, IntList padding,
                     IntList dilation, Optional<IntList> overhang, Tensor& out) {
  Layer layer;
  const WindowArguments window{kernel, stride, padding, dilation};
  EL_REQUIRE(out.dtype == DType::kFloat32 && is_overhang(overhang), "the arguments are not valid");
  EL_TRY(read_pooling(ctx, input, window, out, layer));
  if (!ctx.ready()) return kOk;
  for_patches(ctx, layer, [&](const Patch& patch, int64_t y, int64_t x, int64_t at) {
    average_patch(ctx.microkernels().f32, patch, divisor(layer, window, overhang, patch, y, x), out.as<float>() + at);
  });
  return kOk;
}

// The result is scale * (the mean of input - zero_point) + offset, from low to high.
Status quantized_avg_pool_nhwc(Context& ctx, const Tensor& input, IntList kernel, IntList stride, IntList padding,
                               IntList dilation, Optional<IntList> overhang, double scale, int64_t zero_point,
                               double offset, double low, double high, Tensor& out) {
  Layer layer;
  const WindowArguments window{kernel, stride, padding, dilation};
  Epilogue epilogue;
  epilogue.out = out.data;
  epilogue.out_bytes = out.dtype == DType::kUInt8;
  epilogue.low = static_cast<float>(low), epilogue.high = static_cast<float>(high);
  EL_REQUIRE((epilogue.out_bytes || out.dtype == DType::kFloat32) && is_overhang(overhang),
             "the arguments are not valid");
  if (epilogue.out_bytes) EL_TRY(check_byte_range(ctx, low, high));
  EL_TRY(read_pooling(ctx, input, window, out, layer));
  EL_REQUIRE(kernel[0] * kernel[1] <= kMostBytePatch, "the window is too large");
  if (!ctx.ready()) return kOk;
  for_patches(ctx, layer, [&](const Patch& patch, int64_t y, int64_t x, int64_t at) {
    const double factor = scale / divisor(layer, window, overhang, patch, y, x);
    const double zero_sum = static_cast<double>(zero_point) * static_cast<double>(patch.height * patch.width);
    const IntegerKernels& kernels = ctx.microkernels().i8;
    if (epilogue.out_bytes) {
      const double shift = offset - factor * zero_sum;
      return kernels.sum_pool(patch, static_cast<float>(factor), static_cast<float>(shift), epilogue.at(0, at));
    }
    // The zero point is taken out first, which is exact. After scaling, the mean of zeros could come out below 0.
    Epilogue sums;
    float* const means = out.as<float>() + at;
    sums.out = means;
    kernels.sum_pool(patch, 1, static_cast<float>(-zero_sum), sums);
    for (int64_t c = 0; c < patch.channels; ++c) {
      const float mean = means[c] * static_cast<float>(factor) + static_cast<float>(offset);
      means[c] = min(max(mean, epilogue.low), epilogue.high);
    }
  });
  return kOk;
}

}  // namespace edgeling::kernels
