#include "kernels/cpu/direct_convolution.h"

namespace edgeling::kernels {
namespace {

constexpr int64_t kBandBytes = 256 << 10;
// Weights of this size stay in L2, so bands can be short, and write their results line after line.
constexpr int64_t kResidentWeightBytes = 128 << 10;
constexpr int64_t kLeastBandRows = 48;

}  // namespace

const int16_t* widened_weights(Context& ctx, const Layer& layer) {
  const IntegerKernels& kernels = ctx.microkernels().i8;
  if (!layer.integer || !kernels.wide) return nullptr;
  const int64_t steps = layer.weight_steps();
  const Derived<int16_t> wide = ctx.derived<int16_t>(*layer.weight_source, recipe("wide"), product(steps, kStepBytes));
  if (wide.stale) kernels.widen_steps(static_cast<const int8_t*>(layer.weights), steps, wide.data);
  return wide.data;
}

Layer flattened(Layer layer) {
  const Window& window = layer.window;
  if (window.height * window.width * window.stride_y * window.stride_x != 1 || layer.padded()) return layer;
  layer.width = layer.out_width = layer.out_pixels();
  layer.batch = layer.height = layer.out_height = 1;
  return layer;
}

DirectConvolution::DirectConvolution(Context& ctx, const Layer& layer)
    : microkernels_(ctx.microkernels()),
      widening_(layer.integer && microkernels_.i8.wide ? 2 : 1),
      strip_(layer.integer ? microkernels_.i8.strip : microkernels_.f32.strip),
      // The last word of a run of bytes may reach past the input's end.
      copies_(layer.padded() || widening_ == 2 || (layer.integer && layer.run_length() % 4)),
      line_pixels_(layer.width),
      run_offsets_(ctx.scratch<int64_t>(layer.runs())) {
  wide_weights_ = widened_weights(ctx, layer);
  if (layer.out_pixels() == 0) return;
  divide(ctx, layer);
  if (!copies_) return;
  const int64_t rows = ceil_div(layer.out_height * layer.out_width, bands_);
  const int64_t lines = min(layer.out_height, ceil_div(rows - 1, layer.out_width) + 1);
  line_pixels_ = layer.span_x(layer.out_height == 1 ? rows : layer.out_width);
  const int64_t bytes = product(layer.span_y(lines), line_pixels_, layer.channels, layer.element() * widening_);
  buffers_ = ThreadBuffers(ctx, min(bytes, INT64_MAX - 8) + 8);
}

// Threads take different pixels where there are enough, so that each finds its input in its own cache. With few
// pixels they take different columns, and so read different weights.
void DirectConvolution::divide(const Context& ctx, const Layer& layer) {
  const int64_t pixels = layer.out_height * layer.out_width, threads = ctx.threads();
  const int64_t weight_bytes = product(layer.weight_steps(), kStepBytes, widening_);
  const int64_t stride = copies_ || layer.runs() > 1 ? layer.window.stride_y * layer.window.stride_x : 1;
  const int64_t pixel_bytes = max<int64_t>(product(layer.channels, layer.element() * widening_, stride), 1);
  const int64_t strips = ceil_div(layer.out_channels / layer.groups, strip_);
  int64_t rows = kBandBytes / pixel_bytes;
  if (weight_bytes <= kResidentWeightBytes && strips > 1 && !copies_) rows = 0;
  // A band's window reaches beyond it, and what it reaches is copied again for the next.
  const int64_t halo =
      copies_ && layer.out_height > 1 ? (layer.span_y(1) - 1) * layer.out_width / layer.window.stride_y : 0;
  bands_ = ceil_div(pixels,
                    max(max(rows, halo), weight_bytes <= kResidentWeightBytes ? kLeastBandRows : 2 * kLeastBandRows));

  parallel_ = threads > 1 && product(layer.out_pixels(), layer.weight_steps(), kPanel) >= kLeastParallelWork;
  if (!parallel_) return;
  const int64_t wanted = threads * kTasksPerThread;
  if (pixels >= threads * kLeastBandRows * 2 || strips * layer.groups * layer.batch < 2 * threads) {
    if (layer.batch % threads) bands_ = round_up(bands_, threads);
    if (strips * layer.groups == 1 && pixels >= wanted * kLeastBandRows) bands_ = max(bands_, wanted);
    bands_ = min(bands_, pixels);
  }
  chunks_ = min(strips, ceil_div(wanted, bands_ * layer.batch * layer.groups));
  if (strips < 2 * wanted && chunks_ > 1) chunks_ = strips;
}

void DirectConvolution::copy_region(const Layer& layer, const uint8_t* image, const Region& region, uint8_t* to) const {
  const int64_t pixel = layer.channels * layer.element();
  const auto pad = [&](uint8_t* at, int64_t pixels) {
    if (widening_ == 1) return void(memset(at, layer.epilogue.zero_point, pixels * pixel));
    for (int64_t i = 0; i < pixels * pixel; ++i) reinterpret_cast<int16_t*>(at)[i] = int16_t(layer.epilogue.zero_point);
  };
  const int64_t x = region.x - layer.left;
  const int64_t before = min(max<int64_t>(-x, 0), region.width);
  const int64_t inside = max<int64_t>(min(region.width, layer.width - x) - before, 0);
  for (int64_t line = 0; line < region.height; ++line, to += line_pixels_ * pixel * widening_) {
    const int64_t y = region.y + line - layer.top;
    if (y < 0 || y >= layer.height || inside == 0) {
      pad(to, region.width);
      continue;
    }
    const uint8_t* from = image + (y * layer.width + x + before) * pixel;
    pad(to, before);
    if (widening_ == 1) {
      memcpy(to + before * pixel, from, inside * pixel);
    } else {
      microkernels_.i8.widen(from, inside * pixel, reinterpret_cast<int16_t*>(to) + before * pixel);
    }
    pad(to + (before + inside) * pixel * widening_, region.width - before - inside);
  }
}

void DirectConvolution::run_task(const Layer& layer, int64_t task, int thread) const {
  const int64_t chunk = task % chunks_, group = task / chunks_ % layer.groups, band = task / chunks_ / layer.groups;
  const int64_t pixels = layer.out_height * layer.out_width, element = layer.element() * widening_;
  const int64_t group_columns = layer.out_channels / layer.groups, pixel_bytes = layer.channels * element;
  const Piece rows(pixels, bands_, band % bands_), strips(ceil_div(group_columns, strip_), chunks_, chunk);
  const int64_t line = rows.begin / layer.out_width, column = strips.begin * strip_;
  const Window& window = layer.window;

  Gemm gemm;
  gemm.first_pixel = rows.begin % layer.out_width;
  gemm.width = layer.out_width;
  gemm.pixel_stride = window.stride_x * pixel_bytes;
  gemm.line_stride = window.stride_y * line_pixels_ * pixel_bytes;
  const uint8_t* a = static_cast<const uint8_t*>(layer.input) +
                     band / bands_ * layer.height * layer.width * layer.channels * layer.element();
  if (copies_) {
    const int64_t lines = (rows.begin + rows.count - 1) / layer.out_width - line + 1;
    Region region{line * window.stride_y, 0, layer.span_y(lines), line_pixels_};
    if (layer.out_height == 1) {
      region = {0, rows.begin * window.stride_x, region.height, layer.span_x(rows.count)};
      gemm.first_pixel = 0;
    }
    if (buffers_.claim(thread, band)) copy_region(layer, a, region, buffers_.at<uint8_t>(thread));
    a = buffers_.at<uint8_t>(thread);
  } else {
    a += line * gemm.line_stride;
  }
  gemm.a = a + group * (layer.channels / layer.groups) * element;
  gemm.rows = rows.count;
  gemm.columns = min(strips.count * strip_, group_columns - column);
  gemm.run_offsets = run_offsets_;
  gemm.runs = layer.runs();
  gemm.run_words = layer.run_words() * widening_;
  gemm.b = static_cast<const uint8_t*>(wide_weights_ ? wide_weights_ : layer.weights) +
           (group * layer.group_panels() + column / kPanel) * gemm.runs * gemm.run_words * kStepBytes;
  gemm.stream_b = true;
  gemm.epilogue = layer.epilogue.at(band / bands_ * pixels + rows.begin, group * group_columns + column);
  (layer.integer ? microkernels_.i8.gemm : microkernels_.f32.gemm)(gemm);
}

void DirectConvolution::run(const Context& ctx, const Layer& layer) const {
  if (layer.out_pixels() == 0 || layer.out_channels == 0) return;
  const int64_t across = layer.runs() / layer.window.height;
  for (int64_t run = 0; run < layer.runs(); ++run) {
    const int64_t pixel =
        run / across * layer.window.dilation_y * line_pixels_ + run % across * layer.window.dilation_x;
    run_offsets_[run] = pixel * layer.channels * layer.element() * widening_;
  }
  if (copies_) buffers_.forget(ctx);
  const int64_t tasks = layer.batch * bands_ * layer.groups * chunks_;
  if (parallel_) return ctx.parallel(tasks, [&](int64_t task, int thread) { run_task(layer, task, thread); });
  for (int64_t task = 0; task < tasks; ++task) run_task(layer, task, 0);
}

}  // namespace edgeling::kernels
