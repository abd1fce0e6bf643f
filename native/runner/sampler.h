// Chooses the next token. src/edgeling/language/sampling.py does the same, so a seed means one thing on every device.
#pragma once

#include "runner/options.h"
#include "runner/refusal.h"

namespace edgeling::runner {

class Sampler {
 public:
  Sampler(const GenerationOptions& options, size_t vocabulary)
      : temperature_(options.temperature), top_p_(options.top_p), state_(options.seed), candidates_(vocabulary) {}

  int64_t choose(const float* logits);

 private:
  struct Candidate {
    double weight;
    int64_t token;
  };

  double uniform();
  size_t keep_nucleus(double total);

  const double temperature_, top_p_;
  uint64_t state_;
  const Array<Candidate> candidates_;
};

}  // namespace edgeling::runner
