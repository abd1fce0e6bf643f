// The keys are cut into chunks that fit L1, so that all queries of a key head share one read of them, and so that
// threads have equal work however few the heads. Each chunk has a softmax of its own, and they are merged at the end.
#include <math.h>

#include "kernels/cpu/attention.h"

namespace edgeling::kernels {
namespace {

constexpr int64_t kChunk = 32;  // With 128 features, their keys and values take 32 KiB.

// Asks for the rows in the order of their addresses, which memory serves fastest. The products read them in another.
void fetch(const Rows& rows) {
  for (int64_t r = 0; r < rows.count; ++r) {
    for (int64_t i = 0; i < rows.length; i += 16) __builtin_prefetch(rows.first + r * rows.stride + i);
  }
}

// y = the sum of shares[r] * row r. A float sum drifts with its length, so many rows are added in double.
void merge_chunks(const FloatKernels& kernels, const float* shares, const Rows& rows, float* y) {
  constexpr int64_t kMostInFloat = 256, kColumns = 64;
  if (rows.count <= kMostInFloat) return kernels.combine_rows(shares, rows, y);
  for (int64_t column = 0; column < rows.length; column += kColumns) {
    const int64_t columns = min(kColumns, rows.length - column);
    double totals[kColumns] = {};
    for (int64_t r = 0; r < rows.count; ++r) {
      const float* row = rows.first + r * rows.stride + column;
      for (int64_t c = 0; c < columns; ++c) totals[c] += shares[r] * row[c];
    }
    for (int64_t c = 0; c < columns; ++c) y[column + c] = static_cast<float>(totals[c]);
  }
}

}  // namespace

SingleTokenAttention::SingleTokenAttention(Context& ctx, const Attention& job)
    : most_chunks_(ceil_div(job.key.tokens, kChunk)),
      values_(ctx.scratch<float>(product(job.heads, most_chunks_, job.value.features))),
      maxima_(ctx.scratch<float>(product(job.heads, most_chunks_))),
      sums_(ctx.scratch<float>(product(job.heads, most_chunks_))),
      widened_(ctx, product(job.key.room(kChunk) + job.value.room(kChunk), 4)) {}

void SingleTokenAttention::run(const Context& ctx, const Attention& job) const {
  const FloatKernels& kernels = ctx.microkernels().f32;
  const int64_t sharing = job.heads / job.key_heads, features = job.value.features;
  for (int64_t b = 0; b < job.batch; ++b) {
    const uint8_t* open = job.open.data ? job.open.at(b, 0, 0) : nullptr;
    const Opening opening = open ? Opening(open, job.key.tokens) : Opening(job.key.tokens);
    const int64_t chunks = ceil_div(opening.end - opening.begin, kChunk);
    // Waiting for memory, and not multiplying, takes the time here, so an eighth of the usual work is worth a thread.
    const int64_t grain = ceil_div(kLeastParallelWork / 8, sharing * kChunk * features);
    ctx.parallel_ranges(job.key_heads * chunks, grain, [&](int64_t begin, int64_t end, int thread) {
      float *key_room = widened_.at<float>(thread), *value_room = key_room + job.key.room(kChunk);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t key_head = task / chunks, chunk = task % chunks, first = opening.begin + chunk * kChunk;
        const int64_t count = min(kChunk, opening.end - first);
        const Rows keys = job.key.rows(ctx.microkernels(), b, key_head, first, count, key_room);
        const Rows values = job.value.rows(ctx.microkernels(), b, key_head, first, count, value_room);
        if (!job.key.is_narrow()) fetch(keys);
        if (!job.value.is_narrow()) fetch(values);
        for (int64_t head = key_head * sharing; head < (key_head + 1) * sharing; ++head) {
          const int64_t at = head * chunks + chunk;
          float scores[kChunk], most = -INFINITY;
          kernels.dot_rows(job.query.at(b, head, 0), keys, scores);
          kernels.scale(scores, job.apply_cap(kernels, scores, count, 1), count);
          if (opening.gaps) close_gaps(open + first, scores, count);
          for (int64_t t = 0; t < count; ++t) most = max(most, scores[t]);
          maxima_[at] = most;
          sums_[at] = kernels.exponentiate(scores, 1, nullptr, scores, count);
          kernels.combine_rows(scores, values, values_ + at * features);
        }
      }
    });
    for (int64_t head = 0; head < job.heads; ++head) {
      float *shares = maxima_ + head * chunks, *out = job.out.at(b, head, 0);
      double total = 0;
      kernels.exponentiate(shares, 1, nullptr, shares, chunks);
      for (int64_t chunk = 0; chunk < chunks; ++chunk) total += shares[chunk] * sums_[head * chunks + chunk];
      merge_chunks(kernels, shares, {values_ + head * chunks * features, features, chunks, features}, out);
      kernels.scale(out, job.inverse(static_cast<float>(total)), features);
    }
  }
}

}  // namespace edgeling::kernels
