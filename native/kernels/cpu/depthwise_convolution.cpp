#include "kernels/cpu/depthwise_convolution.h"

namespace edgeling::kernels {
namespace {

constexpr int64_t kBandBytes = 256 << 10;

template <class T>
void repeat_channels(const void* from, int64_t count, int64_t times, void* to) {
  const T* source = static_cast<const T*>(from);
  T* __restrict target = static_cast<T*>(to);
  if (times == 2) {
    for (int64_t i = 0; i < count; ++i) target[2 * i] = target[2 * i + 1] = source[i];
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < times; ++j) target[i * times + j] = source[i];
  }
}

}  // namespace

DepthwiseConvolution::DepthwiseConvolution(Context& ctx, const Layer& layer)
    : microkernels_(ctx.microkernels()), padding_(ctx.scratch<uint8_t>(layer.out_channels * layer.element())) {
  if (layer.integer) {
    const Derived<float> real = ctx.derived<float>(*layer.weight_source, recipe("real"), layer.depthwise_weights());
    if (real.stale) convert(real.data, DType::kFloat32, layer.weights, DType::kInt8, layer.depthwise_weights());
    real_weights_ = real.data;
  }
  if (layer.out_pixels() == 0) return;
  const int64_t line_bytes = max<int64_t>(product(layer.width, layer.out_channels, layer.element()), 1);
  const int64_t halo = ceil_div(layer.span_y(1), layer.window.stride_y);
  bands_ = ceil_div(layer.out_height, max(kBandBytes / line_bytes / layer.window.stride_y, 2 * halo));
  if (product(layer.out_pixels(), layer.depthwise_weights()) >= kLeastParallelWork && layer.batch % ctx.threads()) {
    bands_ = min(round_up(bands_, ctx.threads()), layer.out_height);
  }
  const int64_t lines = layer.span_y(ceil_div(layer.out_height, bands_));
  tables_ = ThreadBuffers(ctx, product(lines, layer.span_x(layer.out_width), sizeof(void*)));
  if (layer.out_channels > layer.channels) repeated_ = ThreadBuffers(ctx, product(lines, line_bytes));
}

void DepthwiseConvolution::run_band(const Layer& layer, int64_t task, int thread) const {
  const int64_t image = task / bands_, table_width = layer.span_x(layer.out_width);
  const int64_t pixel_bytes = layer.out_channels * layer.element(), times = layer.out_channels / layer.channels;
  const Piece lines(layer.out_height, bands_, task % bands_);
  const void** table = tables_.at<const void*>(thread);
  for (int64_t line = 0; line < layer.span_y(lines.count); ++line) {
    const void** entries = table + line * table_width;
    for (int64_t x = 0; x < table_width; ++x) entries[x] = padding_;
    const int64_t y = lines.begin * layer.window.stride_y + line - layer.top;
    if (y < 0 || y >= layer.height) continue;
    const uint8_t* pixels = static_cast<const uint8_t*>(layer.input) +
                            (image * layer.height + y) * layer.width * layer.channels * layer.element();
    if (times > 1) {
      uint8_t* copy = repeated_.at<uint8_t>(thread) + line * layer.width * pixel_bytes;
      (layer.integer ? repeat_channels<uint8_t> : repeat_channels<float>)(pixels, layer.width * layer.channels, times,
                                                                          copy);
      pixels = copy;
    }
    const int64_t end = min(table_width, layer.left + layer.width);
    for (int64_t x = layer.left; x < end; ++x, pixels += pixel_bytes) entries[x] = pixels;
  }
  const Depthwise job{table,
                      table_width,
                      layer.window,
                      lines.count,
                      layer.out_width,
                      layer.out_channels,
                      layer.integer ? real_weights_ : static_cast<const float*>(layer.weights),
                      layer.epilogue.at((image * layer.out_height + lines.begin) * layer.out_width, 0)};
  (layer.integer ? microkernels_.i8.depthwise : microkernels_.f32.depthwise)(job);
}

void DepthwiseConvolution::run(const Context& ctx, const Layer& layer) const {
  if (layer.out_pixels() == 0) return;
  memset(padding_, layer.epilogue.zero_point, layer.out_channels * layer.element());
  ctx.parallel(layer.batch * bands_, [&](int64_t task, int thread) { run_band(layer, task, thread); });
}

}  // namespace edgeling::kernels
