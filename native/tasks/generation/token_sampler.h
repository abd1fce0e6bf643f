// Chooses the next token from a model's logits. A seed means the same tokens on every device and in every release.
#pragma once

#include "edgeling_tasks.h"
#include "tasks/list.h"

namespace edgeling::tasks {

class TokenSampler {
 public:
  explicit TokenSampler(Memory& memory) : memory_(memory), penalized_(memory), largest_(memory), candidates_(memory) {}

  // Checks the settings. Null takes the likeliest token, and so does a sampler that was never started.
  Status start(const edgeling_sampling* settings, uint64_t seed, Message& message);

  // `text` is the tokens so far, for the repetition penalty. A logit of minus infinity forbids its token.
  Status choose(Span<const float> logits, Span<const int32_t> text, int32_t& token, Message& message);

 private:
  struct Candidate {
    double weight;  // Its probability over that of the likeliest token.
    int32_t token;
  };

  bool penalize(Span<const float>& logits, Span<const int32_t> text);
  bool find_least_of_top_k(Span<const float> logits, float& least);
  void drop_lighter_than(double least);
  void keep_top_p();
  double total_weight() const;
  int32_t draw();
  double uniform();

  Memory& memory_;
  edgeling_sampling settings_{};
  uint64_t state_ = 0;
  List<float> penalized_, largest_;
  List<Candidate> candidates_;
};

}  // namespace edgeling::tasks
