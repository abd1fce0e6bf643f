// Linear layers and embeddings with group-wise weights, which are read where the file has them.
#include "kernels/cpu/embedding.h"
#include "kernels/cpu/grouped_weights.h"
#include "kernels/cpu/layer_arguments.h"
#include "ukernels/packed_rows.h"

namespace edgeling::kernels {
namespace {

constexpr int64_t kInputBlockBytes = 96 * 1024;  // The rows that stay in L2 while the panels pass.

constexpr int kSignedZero = 128;  // The unsigned level that becomes 0 when it is made signed.

constexpr int64_t kLeastTiledRows = 4;  // Fewer would not pay for unpacking each block of weights.

// One stage of the Walsh-Hadamard transform: the sums and the differences of values that lie kHalf apart.
template <int kHalf>
void mix_stage(float (&values)[kWeightGroup]) {
  float mixed[kWeightGroup];
  for (int first = 0; first < kWeightGroup; first += 2 * kHalf) {
    for (int k = first; k < first + kHalf; ++k) {
      mixed[k] = values[k] + values[k + kHalf];
      mixed[k + kHalf] = values[k] - values[k + kHalf];
    }
  }
  memcpy(values, mixed, sizeof mixed);
  if constexpr (kHalf > 1) mix_stage<kHalf / 2>(values);
}

// The 32 weights of one column of a block.
void restore_group(const uint8_t* block, int bits, int64_t column, float (&real)[kWeightGroup]) {
  const uint32_t upper = load_unaligned<uint16_t>(block + weight_block_bytes(bits) - 2 * (kPanel - column));
  const float scale = bit_cast<float>(upper << 16);
  // A column's word holds four weights of 8 bits, or eight of 4: the first four in the low halves of its bytes.
  const auto stored = [=](int step) { return load_unaligned<uint32_t>(block + step * kStepBytes + column * 4); };
  uint32_t words[kWeightGroup / 4];
  for (int i = 0; i < kWeightGroup / 4; ++i) words[i] = bits == 8 ? stored(i) : stored(i / 2) >> i % 2 * 4 & 0x0F0F0F0F;
  int8_t levels[kWeightGroup];
  memcpy(levels, words, sizeof levels);
  const int offset = bits == 8 ? 0 : 8;
  for (int k = 0; k < kWeightGroup; ++k) real[k] = scale * static_cast<float>(levels[k] - offset);
  mix_stage<kWeightGroup / 2>(real);  // This undoes the mixing that came before rounding.
}

Status read_blocks(Context& ctx, const Tensor& weight, int64_t depth, int64_t columns, GroupedWeights& read) {
  EL_REQUIRE(depth > 0 && columns > 0 && columns <= INT32_MAX && weight.dtype == DType::kUInt8 && weight.rank == 3 &&
                 weight.size(0) == ceil_div(columns, kPanel) && weight.size(1) == ceil_div(depth, kWeightGroup) &&
                 (weight.size(2) == weight_block_bytes(4) || weight.size(2) == weight_block_bytes(8)),
             "the weights, of shape {}, do not hold {} rows of {}", weight, columns, depth);
  const int bits = weight.size(2) == weight_block_bytes(4) ? 4 : 8;
  read = {weight.as<uint8_t>(), nullptr, depth, weight.size(1), weight.size(0), bits};
  return kOk;
}

Status read_layer(Context& ctx, const Tensor& input, const Tensor* residual, const GroupedWeights& weights,
                  const Tensor* bias, int64_t columns, Tensor& out, Layer& layer) {
  EL_REQUIRE(input.rank > 0 && input.size(-1) == weights.depth, "the input has shape {}, and not {} features", input,
             weights.depth);
  EL_REQUIRE(!bias || (bias->dtype == DType::kFloat32 && bias->numel() == columns), "the bias is not valid");
  layer = matrix_layer(input.numel(0, input.rank - 1), weights.depth, columns);
  layer.epilogue.bias = bias ? bias->as<float>() : nullptr;
  Shape shape = input.shape();
  shape[shape.rank - 1] = columns;
  return read_result(ctx, residual, shape, out, layer);
}

InputGroup signed_group(const GroupedKernels& kernels, const uint8_t* unsigned_levels, float scale) {
  InputGroup group;
  int32_t sum = 0;
  for (int k = 0; k < kWeightGroup; ++k) {
    group.levels[k] = static_cast<int8_t>(unsigned_levels[k] - kSignedZero);
    sum += unsigned_levels[k];
  }
  group.scale = scale;
  group.start = kernels.start_word(sum - kSignedZero * kWeightGroup);
  return group;
}

// It asks for scratch, and computes once the context is ready. `fill_row(row, groups)` gives it each row of the input.
template <class FillRow>
void multiply(Context& ctx, const Layer& layer, const GroupedWeights& weights, FillRow fill_row) {
  const int64_t rows = layer.width, columns = layer.out_channels, groups = weights.groups;
  InputGroup* inputs = ctx.scratch<InputGroup>(product(rows, groups));
  const GroupedKernels& kernels = ctx.microkernels().grouped(weights.bits);
  const GroupTileKernels* tiled = rows >= kLeastTiledRows ? ctx.microkernels().group_tiles : nullptr;

  // Each block of rows reads all the weights, so blocks are as long as L2 allows, equal, and made of whole tiles.
  const int64_t tile_rows = tiled ? kGroupTileRows : kernels.tile_rows;
  int64_t fitting = max<int64_t>(kInputBlockBytes / (groups * sizeof(InputGroup)), 4 * tile_rows);
  if (tiled) fitting = min(fitting, kMostGroupTileRows);
  const ThreadBuffers tiles(ctx, tiled ? product(ceil_div(fitting, kGroupTileRows), groups, sizeof(GroupTile)) : 0);
  if (!ctx.ready() || rows == 0) return;
  const int64_t block_rows = round_up(ceil_div(rows, ceil_div(rows, fitting)), tile_rows);

  ctx.parallel_ranges(rows, ceil_div(4096, weights.depth), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) fill_row(row, inputs + row * groups);
  });

  // One row only waits for its weights. So threads start on less work than elsewhere, and get twice the tasks.
  const int64_t worthwhile = max<int64_t>(product(rows, weights.depth, columns) / (kLeastParallelWork / 4), 1);
  const int64_t wanted = ctx.threads() == 1 ? 1 : 2 * kTasksPerThread * ctx.threads();
  const int64_t strips = min(min(wanted, worthwhile), weights.panels);
  tiles.forget(ctx);
  ctx.parallel(ceil_div(rows, block_rows) * strips, [&](int64_t task, int thread) {
    const int64_t row = task / strips * block_rows;
    const Piece panels(weights.panels, strips, task % strips);
    const int64_t column = panels.begin * kPanel;
    const GroupedProduct part{inputs + row * groups,
                              min(block_rows, rows - row),
                              groups,
                              weights.panel(panels.begin),
                              min(panels.count * kPanel, columns - column),
                              layer.epilogue.at(row, column)};
    if (!tiled) return kernels.multiply(part);
    if (tiles.claim(thread, row)) tiled->pack(part.inputs, part.rows, groups, tiles.at<GroupTile>(thread));
    tiled->multiply[weights.bits == 8](part, tiles.at<GroupTile>(thread));
  });
}

}  // namespace

Status read_grouped(Context& ctx, const Tensor& weight, const Tensor& factors, int64_t columns, GroupedWeights& read) {
  EL_REQUIRE(factors.dtype == DType::kFloat32, "the factors cannot be {}", factors.dtype);
  EL_TRY(read_blocks(ctx, weight, factors.numel(), columns, read));
  read.factors = factors.as<float>();
  return kOk;
}

Status grouped_linear(Context& ctx, const Tensor& input, const Tensor* residual, const Tensor& weight,
                      const Tensor& factors, const Tensor* bias, int64_t columns, Tensor& out) {
  GroupedWeights weights{};
  Layer layer;
  EL_TRY(read_grouped(ctx, weight, factors, columns, weights));
  EL_TRY(read_layer(ctx, input, residual, weights, bias, columns, out, layer));
  const GroupedKernels& kernels = ctx.microkernels().grouped(weights.bits);
  multiply(ctx, layer, weights, [&](int64_t row, InputGroup* groups) {
    kernels.quantize_row(input.as<float>() + row * weights.depth, weights.factors, weights.depth, groups);
  });
  return kOk;
}

// The products leave out each row's zero point. So the result is first filled with what that adds, and with the
// residual, and then serves as the residual itself.
Status quantized_grouped_linear(Context& ctx, const Tensor& input, const Tensor* residual, const Tensor& rows,
                                const Tensor& weight, const Tensor& weight_sums, const Tensor* bias, Tensor& out) {
  const int64_t columns = weight_sums.numel();
  EL_REQUIRE(input.rank > 0 && weight_sums.dtype == DType::kFloat32, "the arguments are not valid");
  GroupedWeights weights{};
  Layer layer;
  EL_TRY(read_blocks(ctx, weight, input.size(-1), columns, weights));
  EL_REQUIRE(weights.bits == 4 && weights.depth % kWeightGroup == 0, "the weights must be whole groups of 4 bits");
  EL_TRY(read_layer(ctx, input, residual, weights, bias, columns, out, layer));
  EL_REQUIRE(rows.dtype == DType::kFloat32 && rows.numel() == 2 * layer.width,
             "each row needs a scale and a zero point");
  layer.epilogue.residual = out.data;
  const GroupedKernels& kernels = ctx.microkernels().grouped(weights.bits);
  multiply(ctx, layer, weights, [&](int64_t row, InputGroup* groups) {
    const RowQuantization grid = rows.as<RowQuantization>()[row];
    const uint8_t* levels = input.as<uint8_t>() + row * weights.depth;
    for (int64_t group = 0; group < weights.groups; ++group)
      groups[group] = signed_group(kernels, levels + group * kWeightGroup, grid.scale);
    const float offset = grid.scale * (kSignedZero - grid.zero_point);
    const float* sums = weight_sums.as<float>();
    const float* added = residual ? residual->as<float>() + row * columns : nullptr;
    float* result = out.as<float>() + row * columns;
    for (int64_t column = 0; column < columns; ++column)
      result[column] = offset * sums[column] + (added ? added[column] : 0);
  });
  return kOk;
}

Status grouped_embedding(Context& ctx, const Tensor& weight, const Tensor& factors, int64_t columns,
                         const Tensor& indices, Tensor& out) {
  GroupedWeights weights{};
  EL_TRY(read_grouped(ctx, weight, factors, columns, weights));
  return embed(ctx, indices, columns, weights.depth, out, [&](int64_t index, float* row) {
    const uint8_t* block = weights.panel(index / kPanel);
    for (int64_t k = 0; k < weights.depth; k += kWeightGroup, block += weight_block_bytes(weights.bits)) {
      float real[kWeightGroup];
      restore_group(block, weights.bits, index % kPanel, real);
      for (int64_t i = 0; i < min(kWeightGroup, weights.depth - k); ++i) row[k + i] = real[i] * weights.factors[k + i];
    }
  });
}

}  // namespace edgeling::kernels
