#include "kernels/cpu/winograd_convolution.h"

#include <math.h>

namespace edgeling::kernels {
namespace {

// Costs in multiply-accumulates: reading a weight from memory, and transforming a value in or out.
constexpr double kWeightCost = 12, kTransformCost = 7;

constexpr int64_t kBlockBytes = 512 << 10;
constexpr int64_t kLeastBlockTiles = 24;  // Each block reads all the weights again.

}  // namespace

int64_t WinogradConvolution::choose_size(const Context& ctx, const Layer& layer, const Tensor& out) {
  const Window& window = layer.window;
  if (layer.integer || layer.groups != 1 || window.height != 3 || window.width != 3 || ctx.low_memory() ||
      window.stride_y * window.stride_x * window.dilation_y * window.dilation_x != 1 ||
      !layer.weight_source->constant || out.capacity == 0) {
    return 0;
  }
  int64_t batch = layer.batch, height = layer.out_height, width = layer.out_width;
  if (out.dynamic) {
    batch = 1;
    height = width = static_cast<int64_t>(sqrt(static_cast<double>(out.capacity / 4 / layer.out_channels)));
  }
  const double in = static_cast<double>(layer.channels),
               columns = static_cast<double>(round_up(layer.out_channels, kPanel));
  const auto cost = [&](int64_t size) {
    const double tiles = static_cast<double>(batch * ceil_div(height, size) * ceil_div(width, size));
    const double transforms = size == 1 ? 0 : tiles * kTransformCost * (max(in, double{kPanel}) + columns);
    return static_cast<double>((size + 2) * (size + 2)) * (max(tiles, kWeightCost) * in * columns + transforms);
  };
  const int64_t size = cost(4) < cost(2) ? 4 : 2;
  return cost(size) < 0.9 * cost(1) ? size : 0;
}

WinogradConvolution::WinogradConvolution(Context& ctx, const Layer& layer, int64_t size)
    : kernels_(ctx.microkernels().f32),
      size_(size),
      positions_((size + 2) * (size + 2)),
      per_line_(ceil_div(layer.out_width, size)),
      per_image_(per_line_ * ceil_div(layer.out_height, size)),
      tiles_(layer.batch * per_image_) {
  const int64_t channels = round_up(layer.channels, kPanel), threads = ctx.threads();
  const int64_t strips = ceil_div(layer.out_channels, kernels_.strip);
  const int64_t fitting = kBlockBytes / (positions_ * (channels + kernels_.strip) * 4);
  blocks_ = max<int64_t>(tiles_ / max(fitting, kLeastBlockTiles), 1);
  if (blocks_ >= threads || strips < threads) blocks_ = min(round_up(blocks_, threads), max<int64_t>(tiles_, 1));
  chunks_ = threads == 1 ? 1 : strips;
  // A panel more keeps the planes of one tile out of each other's cache sets.
  const int64_t block = ceil_div(tiles_, blocks_);
  input_plane_ = block * channels | kPanel;
  output_plane_ = block * kernels_.strip | kPanel;
  buffers_ = ThreadBuffers(ctx, product(positions_, input_plane_ + output_plane_, 4));

  const Derived<float> weights =
      ctx.derived<float>(*layer.weight_source, recipe("winograd", size, layer.channels, layer.out_channels),
                         product(positions_, layer.group_panels(), layer.channels, kPanel));
  weights_ = weights.data;
  if (weights.stale) transform_weights(ctx, layer);
}

void WinogradConvolution::transform_weights(const Context& ctx, const Layer& layer) const {
  const int64_t panel = layer.channels * kPanel, panels = layer.group_panels(), strip = kernels_.strip / kPanel;
  ctx.parallel(panels, [&](int64_t p, int) {
    const int64_t first = p / strip * strip, plane = min(strip, panels - first) * panel;
    kernels_.winograd_weights(size_, static_cast<const float*>(layer.weights) + p * 9 * panel, panel, layer.channels,
                              weights_ + (first * positions_ + p - first) * panel, plane);
  });
}

bool WinogradConvolution::run_task(const Layer& layer, int64_t task, int thread) const {
  const Piece block(tiles_, blocks_, task / chunks_);
  const Piece strips(ceil_div(layer.out_channels, kernels_.strip), chunks_, task % chunks_);
  const int64_t channels = round_up(layer.channels, kPanel);
  float *inputs = buffers_.at<float>(thread), *products = inputs + positions_ * input_plane_;

  // Calls visit(image, first tile in the image, count, first tile in the block) for each image that the block touches.
  const auto for_images = [&](auto visit) {
    for (int64_t done = 0, count; done < block.count; done += count) {
      const int64_t tile = block.begin + done;
      count = min(block.count - done, per_image_ - tile % per_image_);
      visit(tile / per_image_, tile % per_image_, count, done);
    }
  };

  bool finite = true;
  if (buffers_.claim(thread, task / chunks_)) {
    for_images([&](int64_t image, int64_t first, int64_t count, int64_t done) {
      const WinogradTiles tiles{size_,        first,       count,          per_line_,
                                layer.height, layer.width, layer.channels, input_plane_};
      const float* from = static_cast<const float*>(layer.input) + image * layer.height * layer.width * layer.channels;
      finite &= kernels_.winograd_input(tiles, from, layer.top, layer.left, inputs + done * channels);
    });
  }

  Gemm gemm;
  gemm.rows = block.count;
  gemm.pixel_stride = channels * 4;
  gemm.run_words = layer.channels;
  gemm.stream_b = true;
  for (int64_t strip = strips.begin; strip < strips.begin + strips.count; ++strip) {
    const int64_t column = strip * kernels_.strip, columns = min(kernels_.strip, layer.out_channels - column);
    gemm.columns = gemm.epilogue.stride = round_up(columns, kPanel);
    for (int64_t position = 0; position < positions_; ++position) {
      gemm.a = inputs + position * input_plane_;
      gemm.b = weights_ + (column * positions_ + position * gemm.columns) * layer.channels;
      gemm.epilogue.out = products + position * output_plane_;
      kernels_.gemm(gemm);
    }
    for_images([&](int64_t image, int64_t first, int64_t count, int64_t done) {
      const WinogradTiles tiles{size_,           first,   count,        per_line_, layer.out_height,
                                layer.out_width, columns, output_plane_};
      kernels_.winograd_output(tiles, products + done * gemm.columns,
                               layer.epilogue.at(image * layer.out_height * layer.out_width, column));
    });
  }
  return finite;
}

bool WinogradConvolution::run(const Context& ctx, const Layer& layer) const {
  bool finite = true;
  buffers_.forget(ctx);
  ctx.parallel(blocks_ * chunks_, [&](int64_t task, int thread) {
    if (!run_task(layer, task, thread)) __atomic_store_n(&finite, false, __ATOMIC_RELAXED);
  });
  return finite;
}

}  // namespace edgeling::kernels
