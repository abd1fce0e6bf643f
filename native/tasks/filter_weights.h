// The weights that resize one axis of an image, in fixed point, so that the result has the bits of Pillow's or
// PyTorch's.
#pragma once

#include "tasks/list.h"
#include "tasks/placement.h"

namespace edgeling::tasks {

// Each shown pixel is the sum of `taps` neighbours of the photo times their weights, divided by 2^precision. Weights
// beyond a pixel's own count are zero.
class FilterWeights {
 public:
  explicit FilterWeights(Memory& memory) : windows(memory), weights(memory), exact_(memory) {}

  // `taps` becomes a multiple of `alignment`. False if memory was refused.
  bool compute(const Axis& axis, Filter filter, Resizer resizer, int64_t alignment);

  struct Window {
    int32_t first, count;
  };

  List<Window> windows;
  List<int32_t> weights;
  int64_t taps = 0;
  int precision = 0;

 private:
  Window weigh(const Axis& axis, Filter filter, int64_t pixel);
  void pick_nearest(const Axis& axis);

  List<double> exact_;  // Of one window.
};

}  // namespace edgeling::tasks
