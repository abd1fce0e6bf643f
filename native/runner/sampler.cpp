#include "runner/sampler.h"

#include <math.h>

namespace edgeling::runner {

// SplitMix64, in [0, 1).
double Sampler::uniform() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

// Moves the fewest of the likeliest candidates that have the share top_p to the front, and counts them.
size_t Sampler::keep_nucleus(double total) {
  // All that are lighter than this have less than the share that is left out, so they need no sorting.
  const double least = (1 - top_p_) * total / static_cast<double>(candidates_.size);
  size_t heavy = 0;
  for (const Candidate& candidate : candidates_) {
    if (candidate.weight >= least) candidates_[heavy++] = candidate;
  }
  qsort(candidates_.data, heavy, sizeof(Candidate), [](const void* left, const void* right) {
    const Candidate &a = *static_cast<const Candidate*>(left), &b = *static_cast<const Candidate*>(right);
    return a.weight != b.weight ? (a.weight > b.weight ? -1 : 1) : (a.token > b.token) - (a.token < b.token);
  });
  size_t kept = 0;
  for (double sum = 0; kept < heavy && sum < top_p_ * total;) sum += candidates_[kept++].weight;
  return kept;
}

int64_t Sampler::choose(const float* logits) {
  size_t best = 0;
  for (size_t i = 0; i < candidates_.size; ++i) {
    if (logits[i] > logits[best] || isnan(logits[i])) best = i;
  }
  if (!isfinite(logits[best])) {
    refuse(Blame::kInput, "the model's logits are not finite. If it computes in float16, export it with --no-fp16.");
  }
  if (temperature_ == 0) return static_cast<int64_t>(best);

  const auto weight_of_first = [&](size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; ++i) sum += candidates_[i].weight;
    return sum;
  };
  for (size_t i = 0; i < candidates_.size; ++i) {
    candidates_[i] = {exp((double{logits[i]} - double{logits[best]}) / temperature_), static_cast<int64_t>(i)};
  }
  const size_t count = top_p_ < 1 ? keep_nucleus(weight_of_first(candidates_.size)) : candidates_.size;
  const double drawn = uniform() * weight_of_first(count);
  size_t chosen = 0;
  for (double end = candidates_[0].weight; end <= drawn && chosen + 1 < count;) end += candidates_[++chosen].weight;
  return candidates_[chosen].token;
}

}  // namespace edgeling::runner
