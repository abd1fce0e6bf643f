// An app's samples, mixed to one channel and brought to another rate by a windowed sinc.
#pragma once

#include "edgeling_tasks.h"
#include "tasks/list.h"

namespace edgeling::tasks {

class Resample {
 public:
  explicit Resample(Memory& memory) : memory_(memory), weights_(memory), mixed_(memory) {}

  // The samples must last until the last `read`.
  Status open(const edgeling_audio& audio, int32_t rate, Message& message);

  // At the new rate.
  int64_t length() const { return ceil_div(static_cast<int64_t>(audio_.frames) * rate_, audio_.rate); }
  Status read(int64_t first, int64_t count, float* to, Message& message);

 private:
  bool compute_weights();
  Status mix(int64_t first, int64_t count, float* to, Message& message) const;

  Memory& memory_;
  edgeling_audio audio_{};
  int32_t rate_ = 0;

  // A phase is where a new sample falls between two old ones. Each has `taps_` weights.
  List<float> weights_;
  int64_t phases_ = 0, taps_ = 0;
  List<float> mixed_;
};

}  // namespace edgeling::tasks
