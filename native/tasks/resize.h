// Resizes a frame row by row. Only the part that the model's input shows is computed, and no whole copy is made.
#pragma once

#include "tasks/filter_weights.h"
#include "tasks/frame.h"

namespace edgeling::tasks {

class Resize {
 public:
  explicit Resize(Memory& memory)
      : across_(memory),
        down_(memory),
        halves_(memory),
        source_(memory),
        ring_(memory),
        sums_(memory),
        bytes_(memory),
        levels_(memory) {}

  // The three must last until the last row has been taken. False if memory was refused.
  bool start(FrameReader& frame, const PhotoSteps& steps, const Placement& placement);

  // The shown pixels of a shown row, as levels from 0 to 255: one plane if grey, and otherwise three. Ask for the rows
  // from the top down.
  const float* row(int64_t y);

  const WideVectors vectors{};

 private:
  void read_source(int64_t y);
  void filter_across(uint8_t* to) const;
  void filter_down(int64_t y, uint8_t* to);
  void blend(int64_t y);

  FrameReader* frame_ = nullptr;
  const PhotoSteps* steps_ = nullptr;
  const Placement* placement_ = nullptr;
  int planes_ = 0;
  bool is_down_first_ = false;

  FilterWeights across_, down_;
  List<int16_t> halves_;  // For each pixel, the high parts of its weights across, and then the low parts.

  // The columns that are needed of one row of the frame.
  List<int16_t> source_;
  int64_t first_column_ = 0, columns_ = 0;
  size_t plane_size_ = 0;

  // The last rows, resized across unless that comes second. Row y is at y modulo the taps down.
  List<uint8_t> ring_;
  int64_t next_row_ = 0;

  List<int32_t> sums_;
  List<uint8_t> bytes_;
  List<float> levels_;
};

}  // namespace edgeling::tasks
