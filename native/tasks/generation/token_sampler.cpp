#include "tasks/generation/token_sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

namespace edgeling::tasks {
namespace {

// False for a NaN.
bool is_within(double number, double least, double most) { return number >= least && number <= most; }

// The first of the largest, or a NaN if there is one.
size_t likeliest(Span<const float> logits) {
  size_t best = 0;
  float largest = logits[0];
  for (size_t i = 0; i < logits.size; ++i) {
    if (logits[i] <= largest) continue;
    if (isnan(logits[i])) return i;
    largest = logits[best = i];
  }
  return best;
}

// Puts the number in place of the least of a heap, whose first item is its least.
void replace_least(const List<float>& heap, float number) {
  size_t hole = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
    if (child + 1 < heap.size() && heap[child + 1] < heap[child]) ++child;
    if (heap[child] >= number) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = number;
}

}  // namespace

Status TokenSampler::start(const edgeling_sampling* settings, uint64_t seed, Message& message) {
  const auto refuse = [&](const char* field, const char* cure) {
    return message.set(EDGELING_ERROR_INPUT, "the sampling's {} is not valid. Give {}.", field, cure);
  };
  state_ = seed;
  settings_ = {};
  if (!settings) return kOk;
  if (settings->struct_size < sizeof *settings) return refuse("struct_size", "sizeof(edgeling_sampling)");
  const double penalty = settings->repetition_penalty;
  if (penalty != 0 && !is_within(penalty, FLT_MIN, FLT_MAX)) return refuse("repetition_penalty", "1, or a little more");
  if (!is_within(settings->temperature, 0, DBL_MAX)) return refuse("temperature", "a finite number, 0 or more");
  if (settings->top_k < 0) return refuse("top_k", "a count, or 0 to keep all");
  if (!is_within(settings->top_p, 0, 1)) return refuse("top_p", "a share from 0 to 1");
  if (!is_within(settings->min_p, 0, 1)) return refuse("min_p", "a share from 0 to 1");
  settings_ = *settings;
  return kOk;
}

Status TokenSampler::choose(Span<const float> logits, Span<const int32_t> text, int32_t& token, Message& message) {
  if (!penalize(logits, text)) return memory_.report(message);
  const size_t best = likeliest(logits);
  if (!isfinite(logits[best])) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the model's logits are not finite. If it computes in float16, export it with --no-fp16.");
  }
  token = static_cast<int32_t>(best);
  if (settings_.temperature == 0) return kOk;

  float least;
  if (!find_least_of_top_k(logits, least) || !candidates_.resize(logits.size)) return memory_.report(message);
  size_t count = 0;
  for (size_t i = 0; i < logits.size; ++i) {
    if (logits[i] < least) continue;
    const double weight = exp((double{logits[i]} - double{logits[best]}) / settings_.temperature);
    candidates_[count++] = {weight, static_cast<int32_t>(i)};
  }
  candidates_.shrink(count);
  if (settings_.top_p > 0 && settings_.top_p < 1) keep_top_p();
  if (settings_.min_p > 0) drop_lighter_than(settings_.min_p);
  token = draw();
  return kOk;
}

// Points `logits` to a changed copy. A token is penalized once, however often it has occurred.
bool TokenSampler::penalize(Span<const float>& logits, Span<const int32_t> text) {
  const float penalty = static_cast<float>(settings_.repetition_penalty);
  if (penalty == 0 || penalty == 1) return true;
  penalized_.clear();
  if (!penalized_.append(logits.data, logits.size)) return false;
  for (const int32_t token : text) {
    const float logit = logits[token];
    penalized_[token] = logit < 0 ? logit * penalty : logit / penalty;
  }
  logits.data = penalized_.data();
  return true;
}

// Tokens that tie with the last of the top k are kept too, as in transformers.
bool TokenSampler::find_least_of_top_k(Span<const float> logits, float& least) {
  const size_t count = static_cast<size_t>(settings_.top_k);
  least = -INFINITY;
  if (!count || count >= logits.size) return true;
  if (!largest_.assign(count, -INFINITY)) return false;
  for (const float logit : logits) {
    if (logit > largest_[0]) replace_least(largest_, logit);
  }
  least = largest_[0];
  return true;
}

// The likeliest token, whose weight is 1, always stays.
void TokenSampler::drop_lighter_than(double least) {
  size_t kept = 0;
  for (const Candidate& candidate : candidates_) {
    if (candidate.weight >= min(least, 1.0)) candidates_[kept++] = candidate;
  }
  candidates_.shrink(kept);
}

// Keeps the fewest of the likeliest candidates that have the share top_p, the likeliest first.
void TokenSampler::keep_top_p() {
  const double total = total_weight();
  // All that are lighter than this have less than the share that is left out, so they need no sorting.
  drop_lighter_than((1 - settings_.top_p) * total / static_cast<double>(candidates_.size()));
  qsort(candidates_.data(), candidates_.size(), sizeof(Candidate), [](const void* left, const void* right) {
    const Candidate &a = *static_cast<const Candidate*>(left), &b = *static_cast<const Candidate*>(right);
    return a.weight != b.weight ? (a.weight > b.weight ? -1 : 1) : (a.token > b.token) - (a.token < b.token);
  });
  size_t kept = 0;
  for (double sum = 0; kept < candidates_.size() && sum < settings_.top_p * total;) sum += candidates_[kept++].weight;
  candidates_.shrink(kept);
}

double TokenSampler::total_weight() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

int32_t TokenSampler::draw() {
  const double drawn = uniform() * total_weight();
  double end = 0;
  for (const Candidate& candidate : candidates_) {
    end += candidate.weight;
    if (drawn < end) return candidate.token;
  }
  return candidates_.last().token;
}

// SplitMix64, in [0, 1).
double TokenSampler::uniform() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

}  // namespace edgeling::tasks
