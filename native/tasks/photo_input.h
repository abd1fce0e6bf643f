// From a frame to the model's input.
#pragma once

#include "tasks/input_tensor.h"
#include "tasks/resize.h"

namespace edgeling::tasks {

class PhotoInput {
 public:
  explicit PhotoInput(Memory& memory)
      : tensor(memory), memory_(memory), resize_(memory), frame_(memory, resize_.vectors), line_(memory) {}

  Status prepare(const Record& record, const edgeling_image& image, Message& message);

  InputTensor tensor;
  Placement placement{};

 private:
  void fill_line(const PhotoSteps& steps, const float* levels, bool as_bytes);

  Memory& memory_;
  Resize resize_;
  FrameReader frame_;
  List<float> line_;  // One row of the input, in its order of channels and pixels.
};

}  // namespace edgeling::tasks
