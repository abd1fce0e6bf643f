// The inner loops, as tables of functions that are chosen for the CPU at load. They check nothing and use one thread.
#pragma once

#include "core/base.h"

namespace edgeling {

// Weights are packed in panels of 16 columns. A step of a panel is one 32-bit word for each column: a float, four
// int8 or two int16.
constexpr int64_t kPanel = 16;
constexpr int64_t kStepBytes = kPanel * 4;

// Files hold these numbers.
enum class Activation : int32_t {
  kClamp,
  kLeakyRelu,
  kHardSwish,
  kHardSigmoid,
  kSilu,
  kSigmoid,
  kTanh,
  kGelu,
  kGeluTanh,
  kCount,
};

enum class Arithmetic : int32_t { kAdd, kMultiply };

// real = scale * (stored - zero_point)
struct RowQuantization {
  float scale;
  float zero_point;
};

// What becomes of a sum of products on its way to memory. Each array has an entry for each column.
//
//   float sums:    x = sum + bias + residual
//   integer sums:  x = (sum - zero_point * weight_sums) * scales + bias + residual * residual_scale
//   y = clamp(x, low, high) for kClamp, and activation(x) for any other
//   bytes:         round(y) for kClamp, and round(clamp(y * out_scale + out_offset, low, high)) for any other
struct Epilogue {
  void* out = nullptr;
  int64_t stride = 0;  // Between the rows of out, and those of residual, in elements.
  const float* bias = nullptr;
  const void* residual = nullptr;
  Activation activation = Activation::kClamp;
  float slope = 0, low = -__builtin_inff(), high = __builtin_inff();

  // For integer sums, which always have a bias.
  const float* scales = nullptr;
  const int32_t* weight_sums = nullptr;
  int32_t zero_point = 0;
  const RowQuantization* rows = nullptr;  // Takes zero_point's place, and multiplies scales.
  const int32_t* row_terms = nullptr;     // Added to each row's sums.
  bool residual_bytes = false, out_bytes = false;
  float residual_scale = 1, out_scale = 1, out_offset = 0;

  // The same, for the part of the result that starts here.
  __attribute__((always_inline)) Epilogue at(int64_t row, int64_t column) const {
    Epilogue part = *this;
    const int64_t offset = row * stride + column;
    part.out = static_cast<uint8_t*>(out) + offset * (out_bytes ? 1 : 4);
    if (residual) part.residual = static_cast<const uint8_t*>(residual) + offset * (residual_bytes ? 1 : 4);
    if (bias) part.bias += column;
    if (scales) part.scales += column;
    if (weight_sums) part.weight_sums += column;
    if (rows) part.rows += row;
    if (row_terms) part.row_terms += row;
    return part;
  }
};

// A matrix product whose left rows are windows of an image. Row m is pixel `first_pixel + m` of an image `width`
// pixels wide, and consists of `runs` runs of `run_words` words, at run_offsets from that pixel. Strides are in bytes.
struct Gemm {
  const void* a = nullptr;
  int64_t rows = 0, columns = 0;
  int64_t pixel_stride = 0, line_stride = 0, first_pixel = 0, width = INT64_MAX;
  const int64_t* run_offsets = nullptr;  // Null for one run at offset 0.
  int64_t runs = 1, run_words = 0;
  const void* b = nullptr;  // Panels of runs * run_words steps.
  bool stream_b = false;    // The weights come from far memory, and those that follow them are used next.
  Epilogue epilogue{};

  // The same left operand, from this row on. The epilogue stays as it is.
  __attribute__((always_inline)) Gemm part(int64_t row, int64_t count) const {
    Gemm some = *this;
    some.rows = count;
    some.a = static_cast<const uint8_t*>(a) + (first_pixel + row) / width * line_stride;
    some.first_pixel = (first_pixel + row) % width;
    return some;
  }
};

// For a layer of at most `most_columns`, which is 0 where the set has no such kernel. `spread` rearranges its one
// panel, with each run filled up to a multiple of `lanes` words.
struct FewColumnKernels {
  int64_t most_columns, lanes;
  void (*spread)(const void* panel, int64_t runs, int64_t run_words, int64_t columns, void* to);
  void (*gemm)(const Gemm& gemm);
};

// Some neighbouring channels of each pixel of a tensor. All three are in bytes.
struct Columns {
  const uint8_t* first;
  int64_t stride, bytes;
};

struct Window {
  int64_t height, width, stride_y, stride_x, dilation_y, dilation_x;
};

// Output lines of a depthwise convolution. `pixels` has a pointer for every position of the padded input.
struct Depthwise {
  const void* const* pixels;
  int64_t table_width;
  Window window;
  int64_t lines, width, channels;
  const void* weights;  // Floats in [channels / 16][taps][16], or what ByteDepthwiseKernels::arrange made.
  Epilogue epilogue;
  int64_t group_size;  // 2 or 4 for `small_groups`, which has weights of its own form, and otherwise 1.
};

// Integer sums over more taps than this would not be exact in float.
constexpr int64_t kMostIntegerTaps = 512;

// For a set that multiplies bytes faster than it turns them into floats, and layers of at least one block of channels.
struct ByteDepthwiseKernels {
  int64_t block_channels;
  int64_t (*block_bytes)(const Window& window);  // Of weights. It is 0 for a window that the kernel cannot take.
  void (*arrange)(const int8_t* weights, int64_t channels, const Window& window, uint8_t* blocks);
  void (*convolve)(const Depthwise& depthwise);
};

// Winograd's F(m x m, 3 x 3), on tiles numbered along the lines of one image. A transformed buffer is
// [(m + 2)^2][tiles][channels], with `plane` elements between positions.
struct WinogradTiles {
  int64_t first, count, per_line;
  int64_t height, width, channels;
  int64_t plane;
};

// A float tile may have this many times the energy of one of its windows: 32 times the amplitude, where an even image
// has 2. kernels/cpu/winograd_guard.h explains. With pretrained ResNet-18 on 100 photos from ImageNet, and ResNet-50 on
// 20, no tile of any layer had more than 6.
constexpr float kWinogradEnergyRatio = 32 * 32;

struct WinogradTileNote {
  bool doubtful;           // From the input transform: the tile may exceed the ratio, or is not finite.
  uint16_t empty_windows;  // For the guard's own use.
};

struct WinogradInput {
  Span<const Columns> pieces;  // Of each pixel's channels.
  int64_t first_pixel;         // Of the image.
  const void* padding;         // One pixel of it.
  int64_t top, left;

  // For floats alone.
  int64_t out_height, out_width;
  const float* importance;  // Of each channel.
  WinogradTileNote* notes;  // One is written for each tile.
};

// For each position, the product of its transformed inputs and one strip of its weights.
struct WinogradProducts {
  int64_t positions, rows, steps, columns;
  const uint8_t* inputs;
  int64_t row_bytes, input_plane_bytes;
  const uint8_t* weights;  // [positions][panels][steps]
  float* products;         // Floats, or int32. Only `output` knows the length of a row, which is at most a strip.
  int64_t output_plane;
  bool stream_weights;
};

// A tile's transformed channels are filled up to a multiple of this, and no piece of an input is narrower. A plane has
// room for a panel more.
constexpr int64_t kWinogradChannels = 8;

// Transformed inputs and weights are floats, or int16 for integers, whose channels are a multiple of 4.
struct WinogradKernels {
  // From one panel of a 3 x 3 layer to one panel in each plane.
  void (*weights)(const void* panel, int64_t channels, void* to, int64_t plane);
  void (*input)(const WinogradTiles& tiles, const WinogradInput& input, void* to);
  // These two are for at most one strip of channels.
  void (*multiply)(const WinogradProducts& products);
  void (*output)(const WinogradTiles& tiles, const float* products, int64_t first_row, const Epilogue& epilogue);
};

// The part of an image that one output pixel of a pooling covers. Steps are in elements.
struct Patch {
  const void* first;
  int64_t height, width, step_y, step_x, channels;
};

// Rows of `length` floats, `stride` apart.
struct Rows {
  const float* first;
  int64_t stride, count, length;
};

// One loop of a copy. Its steps are in bytes, and may be zero or negative.
struct CopyAxis {
  int64_t size, to, from;
};

// Three nested loops, the innermost first, around a run of bytes that is contiguous on both sides.
struct CopyBlock {
  uint8_t* to;
  const uint8_t* from;
  int64_t run;
  CopyAxis axes[3];
};

struct FloatKernels {
  int64_t lanes;
  int64_t strip;  // The columns of the GEMM's tile.
  void (*gemm)(const Gemm& gemm);
  FewColumnKernels few_columns;
  void (*depthwise)(const Depthwise& depthwise);
  void (*small_groups)(const Depthwise& depthwise);

  WinogradKernels winograd[2];  // For m = 2 and 4.

  void (*max_pool)(const Patch& patch, float* out);
  void (*sum_pool)(const Patch& patch, float divisor, float* out);

  void (*activate)(const float* x, float* y, int64_t count, const Epilogue& activation);
  void (*scale)(float* x, float factor, int64_t count);

  // y = exp(x * scale + mask - their maximum). Returns the sum, which is 0 if every term is minus infinity.
  float (*exponentiate)(const float* x, float scale, const float* mask, float* y, int64_t count);
  // Layer norm, or RMS norm if not centered. Weight and bias may be null.
  void (*normalize)(const float* x, const float* weight, const float* bias, float epsilon, bool centered, float* y,
                    int64_t rows, int64_t count);

  void (*transpose)(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                    int64_t columns);
  // Writes a panel of `depth` steps from up to 16 columns, with zeros for the rest. One of the strides is 1.
  void (*pack_panel)(const float* from, int64_t step_stride, int64_t column_stride, int64_t depth, int64_t columns,
                     float* panel);

  void (*dot_rows)(const float* x, const Rows& rows, float* y);      // y[r] = x . row r
  void (*combine_rows)(const float* x, const Rows& rows, float* y);  // y = the sum of x[r] * row r

  void (*copy)(const CopyBlock& block);  // Of any dtype.
  // Writes the pieces of each of these pixels side by side, whatever their dtype.
  void (*join_columns)(Span<const Columns> pieces, int64_t first, int64_t pixels, uint8_t* to, int64_t pixel_bytes);
  void (*scale_columns)(const float* x, const float* factors, float* y, int64_t rows, int64_t count);
};

// Null where the set would gain nothing by them. Rows are written in whole vectors, with zeros after their end. A real
// number is its int16 times its scale.
struct RoundingKernels {
  void (*row)(const float* x, float factor, int64_t count, int16_t* y);
  // Each row gets this Euclidean length.
  void (*rows_to_length)(const Rows& rows, float length, int16_t* y, int64_t y_stride, float* scales);
  // Each of up to 16 columns gets this largest size, and they become a panel of weights.
  void (*panel_to_peak)(const Rows& rows, float peak, int16_t* panel, float* scales);
};

// Activations are uint8 and weights int8. Sums are exact.
struct IntegerKernels {
  int64_t strip;
  bool wide;  // The GEMM takes both operands as int16, from the two functions that follow.
  void (*widen_steps)(const int8_t* from, int64_t steps, int16_t* to);
  void (*widen)(const uint8_t* from, int64_t count, int16_t* to);
  void (*gemm)(const Gemm& gemm);
  FewColumnKernels few_columns;
  void (*depthwise)(const Depthwise& depthwise);
  void (*small_groups)(const Depthwise& depthwise);
  WinogradKernels winograd[2];  // Only where wide.
  RoundingKernels rounding;

  void (*max_pool)(const Patch& patch, uint8_t* out);
  // y = sum * scale + offset, written as the epilogue says. The patch has at most 65,536 pixels.
  void (*sum_pool)(const Patch& patch, float scale, float offset, const Epilogue& epilogue);

  // y = clamp(round(x * inverse_scale) + zero_point, low, high)
  void (*quantize)(const float* x, float inverse_scale, float zero_point, float low, float high, uint8_t* y,
                   int64_t count);
  void (*dequantize)(const uint8_t* x, RowQuantization quantization, float* y, int64_t count);
  // The least and the greatest of the elements and zero. Both are NaN if an element is.
  void (*range)(const float* x, int64_t count, float* low, float* high);
  // Adds or multiplies the real values, and writes the result as the epilogue says. A step is 1 or 0.
  void (*arithmetic)(Arithmetic kind, const uint8_t* a, RowQuantization a_quantization, const uint8_t* b,
                     int64_t b_step, RowQuantization b_quantization, int64_t count, const Epilogue& epilogue);
  void (*look_up)(const uint8_t* x, const uint8_t* table, uint8_t* y, int64_t count);
};

// Group-wise weights are [panels][groups] blocks. A block is the steps of 32 weights for each column, and then a
// bfloat16 scale for each column.
constexpr int64_t kWeightGroup = 32;
static constexpr int64_t weight_block_bytes(int bits) { return kPanel * (kWeightGroup * bits / 8 + 2); }

struct InputGroup {
  int8_t levels[kWeightGroup];
  float scale;
  int32_t start;  // What the instruction set's sums start from.
};

struct GroupedProduct {
  const InputGroup* inputs;  // [rows][groups]
  int64_t rows, groups;
  const uint8_t* weights;
  int64_t columns;
  Epilogue epilogue;  // As for float sums.
};

struct GroupedKernels {
  int64_t tile_rows;
  // Multiplies by the factors, then mixes and quantizes each group.
  void (*quantize_row)(const float* row, const float* factors, int64_t count, InputGroup* to);
  int32_t (*start_word)(int32_t sum_of_levels);  // For a group that is quantized already.
  void (*multiply)(const GroupedProduct& product);
};

// Each of these is declared in a header of its own, as in ukernels/pointwise.h.
struct PointwiseKernels;
struct AxisKernels;
struct SequenceKernels;
struct ShortSumKernels;
struct PackedKernels;
struct GroupTileKernels;

struct Microkernels {
  // Many programs need none of these three families. Since they are found by a function, the linker drops each one that
  // no kernel of a trimmed build asks for.
  const AxisKernels& axes() const;
  const SequenceKernels& sequences() const;
  const GroupedKernels& grouped(int bits) const;

  int set;  // Which instruction set this is, for those functions.
  const FloatKernels& f32;
  const IntegerKernels& i8;
  const PointwiseKernels& pointwise;
  // Wide kernels for Winograd, on a set whose byte products are only about twice as fast as they are.
  const IntegerKernels* wide_i8 = nullptr;
  // Where they exist, these take the place of i8's GEMM for layers, and of its depthwise kernel.
  const ShortSumKernels* short_sums = nullptr;
  const ByteDepthwiseKernels* byte_depthwise = nullptr;
  // On Arm: all products of bytes, those with float16 weights, and those of many rows with group-wise weights.
  const PackedKernels *packed_bytes = nullptr, *packed_halves = nullptr;
  const GroupTileKernels* group_tiles = nullptr;
};

}  // namespace edgeling
