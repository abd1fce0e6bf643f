#include "tasks/speech/timestamp_rules.h"

#include <math.h>

#include "tasks/floats.h"

namespace edgeling::tasks {
namespace {

struct TokenRange {
  int32_t first, end;
};

struct Allowed {
  TokenRange others, timestamps;
};

// - A window starts with a timestamp, which is early.
// - No timestamp follows the one that opens a segment.
// - No word follows the one that closes a segment. The next segment opens then or later, or else the window ends.
// - A segment closes later than it opened.
Allowed allowed_after(const SpeechSteps& steps, Span<const int32_t> written) {
  const int32_t zero = steps.first_timestamp;
  if (!written.size) return {{}, {zero, min(zero + steps.latest_start + 1, steps.vocabulary)}};
  const int32_t last = written[written.size - 1];
  if (last >= zero) {
    const bool opens_segment = written.size == 1 || written[written.size - 2] >= zero;
    return opens_segment ? Allowed{{0, zero}, {}} : Allowed{{steps.end_token, zero}, {last, steps.vocabulary}};
  }
  int32_t opened = zero - 1;
  for (int32_t token : written) opened = max(opened, token);
  return {{0, zero}, {opened + 1, steps.vocabulary}};
}

struct Candidate {
  int32_t token;
  float score;
};

// The first of the best, or `otherwise` if every token is suppressed.
Candidate best_in(TokenRange range, const float* scores, int32_t otherwise) {
  Candidate best{otherwise, -INFINITY};
  for (int32_t token = range.first; token < range.end; ++token) {
    if (__builtin_expect(scores[token] > best.score, false)) best = {token, scores[token]};
  }
  return best;
}

void suppress(flat::Vector<int32_t> tokens, float* scores) {
  for (size_t i = 0; i < tokens.size; ++i) scores[tokens[i]] = -INFINITY;
}

}  // namespace

int32_t choose_spoken_token(const SpeechSteps& steps, Span<const int32_t> written, float* scores) {
  suppress(steps.suppressed, scores);
  if (!written.size) suppress(steps.suppressed_at_start, scores);
  const auto [others, timestamps] = allowed_after(steps, written);
  const Candidate other = best_in(others, scores, steps.end_token);
  const Candidate timestamp = best_in(timestamps, scores, steps.end_token);
  if (timestamp.score == -INFINITY) return other.token;
  // A pause spreads its probability over many neighbouring timestamps, so they compete as one.
  const double spread = softmax_divisor(scores + timestamps.first, timestamps.end - timestamps.first, timestamp.score);
  return timestamp.score + log(spread) > other.score ? timestamp.token : other.token;
}

}  // namespace edgeling::tasks
