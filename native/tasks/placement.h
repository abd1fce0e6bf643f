// Where a photo lies in the model's input. Answers find their way back to the photo through this.
#pragma once

#include "tasks/record.h"

namespace edgeling::tasks {

// Along one axis, the photo's pixels are resized, and then laid on the input from `offset` on. A negative one crops it.
struct Axis {
  int64_t photo, resized, input, offset;

  // The resized pixels that the input shows.
  int64_t first_shown() const { return max<int64_t>(-offset, 0); }
  int64_t shown() const { return min(resized, input - offset) - first_shown(); }

  double to_input(double place) const {
    return place * static_cast<double>(resized) / static_cast<double>(photo) + static_cast<double>(offset);
  }
  double to_photo(double place) const {
    return (place - static_cast<double>(offset)) * static_cast<double>(photo) / static_cast<double>(resized);
  }
};

struct Placement {
  Axis x, y;
};

Status place_photo(const PhotoSteps& steps, int64_t width, int64_t height, Placement& placement, Message& message);

}  // namespace edgeling::tasks
