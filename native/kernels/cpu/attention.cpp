// Attention, a block of queries at a time, so that the scores never leave the cache.
#include "kernels/cpu/attention_products.h"

namespace edgeling::kernels {
namespace {

template <class Element>
Status read_mask(Context& ctx, const Tensor& mask, const Shape& scores, HeadsOf<Element>& heads) {
  EL_REQUIRE(mask.rank == 4 && mask.size(3) == scores[3], "the mask, {}, does not fit {}", mask, scores);
  Shape strides = mask.shape().strides();
  for (int i = 0; i < 3; ++i) {
    EL_REQUIRE(mask.size(i) == 1 || mask.size(i) == scores[i], "the mask, {}, does not fit {}", mask, scores);
    if (mask.size(i) == 1) strides[i] = 0;
  }
  heads = {static_cast<Element*>(mask.data), scores[2], scores[3], strides[0], strides[1], strides[2]};
  return kOk;
}

struct BlockAttention : Attention {
  const Microkernels& microkernels;

  Opening opening(int64_t batch, int64_t token) const {
    if (open.data) return Opening(open.at(batch, 0, token), key.tokens);
    return Opening(causal ? min(key.tokens, token + 1) : key.tokens);
  }

  // Leaves out the keys that no query sees at either end: those before a window, and the empty part of a cache.
  void trim() {
    int64_t begin = key.tokens, end = 0;
    for (int64_t row = 0; row < batch * query.tokens; ++row) {
      const Opening seen = opening(row / query.tokens, row % query.tokens);
      if (seen.end > 0) begin = min(begin, seen.begin), end = max(end, seen.end);
    }
    if (end == 0) begin = 0, end = 1;
    key.keep(begin, end);
    value.keep(begin, end);
    open.data += begin;
  }

  template <class Products>
  void attend(int64_t batch, int64_t head, Piece rows, const Products& products, float* scores) const {
    int64_t keys = 0;
    for (int64_t r = 0; r < rows.count; ++r) keys = max(keys, round_up(opening(batch, rows.begin + r).end, kPanel));
    float factors[kAttentionRows], sums[kAttentionRows];
    products.score({query.at(batch, head, rows.begin), query.token_stride, rows.count, query.features}, keys, scores,
                   factors);

    for (int64_t r = 0; r < rows.count; ++r) {
      float* row = scores + r * score_stride(*this);
      const Opening seen = opening(batch, rows.begin + r);
      const float factor = apply_cap(microkernels.f32, row, seen.end, factors[r]);
      if (seen.gaps || seen.begin > 0) close_gaps(open.at(batch, 0, rows.begin + r), row, seen.end);
      const float* added = mask.data ? mask.at(batch, head, rows.begin + r) : nullptr;
      sums[r] = microkernels.f32.exponentiate(row, factor, added, row, seen.end);
      memset(row + seen.end, 0, (key.tokens - seen.end) * sizeof(float));
    }

    products.mix(scores, sums, rows.count, out.at(batch, head, rows.begin), factors);
    for (int64_t r = 0; r < rows.count; ++r) {
      microkernels.f32.scale(out.at(batch, head, rows.begin + r), factors[r] * inverse(sums[r]), value.features);
    }
  }

  template <class Products>
  void run(Context& ctx) {
    const int64_t score_bytes = product(kAttentionRows, score_stride(*this), 4);
    const ThreadBuffers scores(ctx, score_bytes), packed(ctx, Products::bytes(*this));
    if (!ctx.ready()) return;

    if (open.data) trim();
    int64_t blocks = ceil_div(query.tokens, kAttentionRows);
    // Equal shares for the threads, unless whole heads already make them.
    if (batch * heads % ctx.threads() != 0) blocks = min(query.tokens, round_up(blocks, ctx.threads()));
    packed.forget(ctx);
    ctx.parallel(batch * heads * blocks, [&](int64_t task, int thread) {
      const int64_t b = task / blocks / heads, head = task / blocks % heads, key_head = head / (heads / key_heads);
      const Products products(microkernels, *this, packed.at<uint8_t>(thread));
      if (packed.claim(thread, b * key_heads + key_head)) products.pack(b, key_head);
      attend(b, head, Piece(query.tokens, blocks, task % blocks), products, scores.at<float>(thread));
    });
  }
};

// A mask that adds the lowest float, and not minus infinity, gives a query that sees no key the mean of all values.
void average_where_masked(const Microkernels& microkernels, const Attention& job, float* room) {
  for (int64_t row = 0; row < job.batch * job.query.tokens; ++row) {
    const int64_t batch = row / job.query.tokens, token = row % job.query.tokens;
    if (Opening(job.open.at(batch, 0, token), job.key.tokens).end > 0) continue;
    for (int64_t head = 0; head < job.heads; ++head) {
      float* mean = job.out.at(batch, head, token);
      memset(mean, 0, job.value.features * sizeof(float));
      for (int64_t t = 0; t < job.value.tokens; ++t) {
        const Rows value = job.value.rows(microkernels, batch, head / (job.heads / job.key_heads), t, 1, room);
        for (int64_t f = 0; f < value.length; ++f) mean[f] += value.first[f];
      }
      microkernels.f32.scale(mean, 1 / static_cast<float>(job.value.tokens), job.value.features);
    }
  }
}

// What only some of the operators have.
struct Options {
  bool may_round = false;
  const Tensor *key_scales = nullptr, *value_scales = nullptr;
  double cap = 0;
  bool mean_when_masked = false;
};

Status run_attention(Context& ctx, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor* mask,
                     int64_t heads, int64_t key_heads, IntList first_heads, BoolList tokens_first, double scale,
                     bool causal, bool zero_when_masked, const Options& options, Tensor& out) {
  EL_REQUIRE(
      query.rank == 4 && first_heads.size == 3 && tokens_first.size == 3 && key_heads > 0 && heads % key_heads == 0,
      "the arguments are not valid");
  const int64_t batch = query.size(0);
  BlockAttention job{{batch, heads, key_heads}, ctx.microkernels()};
  job.scale = static_cast<float>(scale), job.causal = causal, job.zero_when_masked = zero_when_masked;
  job.cap = static_cast<float>(options.cap);
  EL_REQUIRE(job.cap >= 0, "the cap must not be negative");
  EL_TRY(read_heads(ctx, query, tokens_first[0], first_heads[0], heads, batch, job.query));
  EL_TRY(read_stored_heads(ctx, key, options.key_scales, tokens_first[1], first_heads[1], key_heads, batch, job.key));
  EL_TRY(read_stored_heads(ctx, value, options.value_scales, tokens_first[2], first_heads[2], key_heads, batch,
                           job.value));
  EL_REQUIRE(job.key.features == job.query.features && job.value.tokens == job.key.tokens,
             "the query {}, key {} and value {} do not fit together", query, key, value);
  const int64_t tokens = job.query.tokens;
  if (mask && mask->dtype == DType::kBool) {
    EL_REQUIRE(job.scale > 0 && !causal, "a boolean mask needs a positive scale, and no causal one beside it");
    EL_TRY(read_mask(ctx, *mask, Shape::of(batch, 1, tokens, job.key.tokens), job.open));
  } else if (mask) {
    EL_REQUIRE(mask->dtype == DType::kFloat32, "the mask cannot be {}", mask->dtype);
    EL_TRY(read_mask(ctx, *mask, Shape::of(batch, heads, tokens, job.key.tokens), job.mask));
  }
  EL_TRY(ctx.resize(out, Shape::of(batch, tokens, heads, job.value.features)));
  EL_TRY(read_heads(ctx, out, true, 0, heads, batch, job.out));
  if (out.numel() == 0) return kOk;
  if (job.key.tokens == 0) {  // A sum of no values.
    if (ctx.ready()) memset(out.data, 0, out.bytes());
    return kOk;
  }
  const bool adds_mask = mask && mask->dtype != DType::kBool;
  const Attention untrimmed = job;
  float* room = options.mean_when_masked ? ctx.scratch<float>(job.value.features) : nullptr;
  if (tokens == 1 && !adds_mask && !causal) {
    const SingleTokenAttention plan(ctx, job);
    if (ctx.ready()) plan.run(ctx, job);
  } else {
    const bool rounds = options.may_round && RoundedProducts::suits(ctx.microkernels(), job);
    rounds ? job.run<RoundedProducts>(ctx) : job.run<FloatProducts>(ctx);
    // At load, a dynamic program also asks for the memory that a call of few queries needs.
    if (rounds && out.dynamic && !ctx.ready()) job.run<FloatProducts>(ctx);
  }
  if (options.mean_when_masked && job.open.data && ctx.ready())
    average_where_masked(ctx.microkernels(), untrimmed, room);
  return kOk;
}

}  // namespace

Status attention(Context& ctx, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor* mask,
                 int64_t heads, int64_t key_heads, IntList first_heads, BoolList tokens_first, double scale,
                 bool causal, bool zero_when_masked, Tensor& out) {
  return run_attention(ctx, query, key, value, mask, heads, key_heads, first_heads, tokens_first, scale, causal,
                       zero_when_masked, Options{}, out);
}

Status rounded_attention(Context& ctx, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor* mask,
                         int64_t heads, int64_t key_heads, IntList first_heads, BoolList tokens_first, double scale,
                         bool causal, bool zero_when_masked, Tensor& out) {
  return run_attention(ctx, query, key, value, mask, heads, key_heads, first_heads, tokens_first, scale, causal,
                       zero_when_masked, Options{true}, out);
}

Status decoder_attention(Context& ctx, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor* mask,
                         int64_t heads, int64_t key_heads, IntList first_heads, BoolList tokens_first, double scale,
                         bool causal, bool zero_when_masked, const Tensor* key_scales, const Tensor* value_scales,
                         double cap, bool mean_when_masked, Tensor& out) {
  return run_attention(ctx, query, key, value, mask, heads, key_heads, first_heads, tokens_first, scale, causal,
                       zero_when_masked, Options{false, key_scales, value_scales, cap, mean_when_masked}, out);
}

}  // namespace edgeling::kernels
