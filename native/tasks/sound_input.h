// From a sound to the model's input, one window at a time.
#pragma once

#include "tasks/input_tensor.h"
#include "tasks/resample.h"

namespace edgeling::tasks {

// In samples at the model's rate. The margins are heard only as context: their words are a neighbour's to give.
struct SoundWindow {
  int64_t start, length, left_margin, right_margin;
  int64_t padded;  // The input's length.
};

class SoundInput {
 public:
  explicit SoundInput(Memory& memory) : tensor(memory), memory_(memory), resample_(memory), samples_(memory) {}

  Status open(const SoundSteps& steps, const edgeling_audio& audio, Message& message);
  size_t window_count() const;
  Status prepare(const Record& record, size_t index, Message& message);

  InputTensor tensor;
  SoundWindow window{};

 private:
  void normalize();

  Memory& memory_;
  Resample resample_;
  List<float> samples_;
  int64_t longest_ = 0, margin_ = 0;
};

}  // namespace edgeling::tasks
