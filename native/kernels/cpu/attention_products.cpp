#include "kernels/cpu/attention_products.h"

namespace edgeling::kernels {
namespace {

// A product of two vectors is at most the product of their lengths, which leaves room for the rounding.
constexpr float kVectorLength = 32000;
constexpr float kValuePeak = 4000, kWeightPeak = 32000, kWeightSum = 500000;
// Rounding may add a half to each weight, and that must fit too. More keys would also leave their weights few digits.
constexpr int64_t kMostRoundedKeys = 8192, kMostRoundedFeatures = 1024;
static_assert((kWeightSum + kMostRoundedKeys) * kValuePeak < INT32_MAX);
// With fewer, rounding the keys and values takes longer than it saves.
constexpr int64_t kLeastRoundedQueries = 32;

int64_t key_floats(const Attention& job) { return product(score_stride(job), job.key.features); }
int64_t value_floats(const Attention& job) { return product(job.key.tokens, round_up(job.value.features, kPanel)); }

// A row of int16 is written in whole vectors.
int64_t row_room(int64_t count) { return round_up(count, 2 * kPanel); }

const IntegerKernels& wide_kernels(const Microkernels& all) { return all.wide_i8 ? *all.wide_i8 : all.i8; }

}  // namespace

int64_t FloatProducts::bytes(const Attention& job) {
  return product(key_floats(job) + value_floats(job) + max(job.key.room(kPanel), job.value.room(kPanel)), 4);
}

FloatProducts::FloatProducts(const Microkernels& microkernels, const Attention& job, uint8_t* buffer)
    : microkernels_(microkernels),
      job_(job),
      keys_(reinterpret_cast<float*>(buffer)),
      values_(keys_ + key_floats(job)),
      widened_(values_ + value_floats(job)) {}

void FloatProducts::pack(int64_t batch, int64_t head) const {
  const FloatKernels& kernels = microkernels_.f32;
  const StoredHeads &key = job_.key, &value = job_.value;
  for (int64_t t = 0; t < key.tokens; t += kPanel) {
    const Rows keys = key.rows(microkernels_, batch, head, t, min(kPanel, key.tokens - t), widened_);
    kernels.pack_panel(keys.first, 1, keys.stride, key.features, keys.count, keys_ + t * key.features);
  }
  const int64_t at_once = value.is_narrow() ? kPanel : key.tokens;
  for (int64_t t = 0; t < key.tokens; t += at_once) {
    const Rows values = value.rows(microkernels_, batch, head, t, min(at_once, key.tokens - t), widened_);
    for (int64_t f = 0; f < value.features; f += kPanel) {
      kernels.pack_panel(values.first + f, values.stride, 1, values.count, value.features - f,
                         values_ + f * key.tokens + t * kPanel);
    }
  }
}

void FloatProducts::score(const Rows& queries, int64_t keys, float* scores, float* factors) const {
  Gemm gemm{queries.first, queries.count, keys, queries.stride * 4};
  gemm.run_words = queries.length;
  gemm.b = keys_;
  gemm.epilogue = {scores, score_stride(job_)};
  microkernels_.f32.gemm(gemm);
  for (int64_t r = 0; r < queries.count; ++r) factors[r] = 1;
}

void FloatProducts::mix(const float* weights, const float*, int64_t rows, float* out, float* factors) const {
  Gemm gemm{weights, rows, job_.value.features, score_stride(job_) * 4};
  gemm.run_words = job_.key.tokens;
  gemm.b = values_;
  gemm.epilogue = {out, job_.out.token_stride};
  microkernels_.f32.gemm(gemm);
  for (int64_t r = 0; r < rows; ++r) factors[r] = 1;
}

// The bytes of each part of the buffer, in order.
struct RoundedProducts::Layout {
  int64_t keys, values, rows, scales;

  explicit Layout(const Attention& job)
      : keys(score_stride(job) * round_up(job.key.features, 2) * 2),
        values(round_up(job.key.tokens, 2) * round_up(job.value.features, kPanel) * 2),
        rows(kAttentionRows * row_room(max(job.key.tokens, job.key.features)) * 2),
        scales(round_up(max(job.key.tokens, job.value.features), kPanel) * 4) {}
};

bool RoundedProducts::suits(const Microkernels& microkernels, const Attention& job) {
  return wide_kernels(microkernels).rounding.row && !job.key.is_narrow() && !job.value.is_narrow() &&
         job.query.tokens >= kLeastRoundedQueries && job.key.tokens <= kMostRoundedKeys &&
         max(job.key.features, job.value.features) <= kMostRoundedFeatures;
}

int64_t RoundedProducts::bytes(const Attention& job) {
  const Layout layout(job);
  return layout.keys + layout.values + layout.rows + 3 * layout.scales;
}

RoundedProducts::RoundedProducts(const Microkernels& microkernels, const Attention& job, uint8_t* buffer)
    : microkernels_(microkernels), floats_(microkernels.f32), integers_(wide_kernels(microkernels)), job_(job) {
  const Layout layout(job);
  keys_ = reinterpret_cast<int16_t*>(buffer);
  values_ = keys_ + layout.keys / 2;
  rows_ = values_ + layout.values / 2;
  key_scales_ = reinterpret_cast<float*>(rows_ + layout.rows / 2);
  value_scales_ = key_scales_ + layout.scales / 4;
  zeros_ = value_scales_ + layout.scales / 4;
}

void RoundedProducts::pack(int64_t batch, int64_t head) const {
  const StoredHeads &key = job_.key, &value = job_.value;
  const Layout layout(job_);
  memset(key_scales_, 0, 3 * layout.scales);
  const int64_t words = ceil_div(key.features, 2), room = row_room(key.features);
  for (int64_t t = 0; t < key.tokens; t += kPanel) {
    const Rows keys = key.rows(microkernels_, batch, head, t, min(kPanel, key.tokens - t), nullptr);
    integers_.rounding.rows_to_length(keys, kVectorLength, rows_, room, key_scales_ + t);
    // A pair of int16 is moved as a float is.
    floats_.pack_panel(reinterpret_cast<const float*>(rows_), 1, room / 2, words, keys.count,
                       reinterpret_cast<float*>(keys_) + t * words);
  }
  const Rows all = value.rows(microkernels_, batch, head, 0, key.tokens, nullptr);
  for (int64_t f = 0; f < value.features; f += kPanel) {
    const Rows values{all.first + f, all.stride, key.tokens, min(kPanel, value.features - f)};
    integers_.rounding.panel_to_peak(values, kValuePeak, values_ + f * round_up(key.tokens, 2), value_scales_ + f);
  }
}

void RoundedProducts::multiply(int64_t rows, int64_t depth, const int16_t* panels, int64_t columns, const float* scales,
                               Epilogue to) const {
  Gemm gemm{rows_, rows, columns, row_room(depth) * 2};
  gemm.run_words = ceil_div(depth, 2);
  gemm.b = panels;
  gemm.epilogue = to;
  gemm.epilogue.scales = scales;
  gemm.epilogue.bias = zeros_;
  gemm.epilogue.weight_sums = reinterpret_cast<const int32_t*>(zeros_);
  integers_.gemm(gemm);
}

void RoundedProducts::score(const Rows& queries, int64_t keys, float* scores, float* factors) const {
  integers_.rounding.rows_to_length(queries, kVectorLength, rows_, row_room(queries.length), factors);
  multiply(queries.count, queries.length, keys_, keys, key_scales_, {scores, score_stride(job_)});
  // A query of zeros has scores of zero already, and a factor of 0 would turn a closed key's minus infinity into NaN.
  for (int64_t r = 0; r < queries.count; ++r) factors[r] = factors[r] == 0 ? 1 : factors[r];
}

void RoundedProducts::mix(const float* weights, const float* sums, int64_t rows, float* out, float* factors) const {
  const int64_t keys = job_.key.tokens;
  for (int64_t r = 0; r < rows; ++r) {
    const float factor =
        sums[r] * kWeightPeak > kWeightSum ? kWeightSum / sums[r] : kWeightPeak;  // No weight is over 1.
    integers_.rounding.row(weights + r * score_stride(job_), factor, keys, rows_ + r * row_room(keys));
    factors[r] = 1 / factor;
  }
  multiply(rows, keys, values_, job_.value.features, value_scales_, {out, job_.out.token_stride});
}

}  // namespace edgeling::kernels
