// From scores on the model's grid to a class for each of the photo's pixels.
#pragma once

#include "tasks/floats.h"
#include "tasks/placement.h"

namespace edgeling::tasks {

class Segments {
 public:
  explicit Segments(Memory& memory)
      : memory_(memory),
        grid_(memory),
        winners_(memory),
        columns_(memory),
        blended_(memory),
        mask_(memory),
        counts_(memory),
        segments_(memory) {}

  // The result is float scores as [classes, height, width], or integer classes as [height, width].
  Status find(const Record& record, const edgeling_value& result, const Placement& placement, Message& message);

  edgeling_segmentation found{};

 private:
  // The two grid points on either side of a photo's pixel, and the share of the second. -1 if the model did not see it.
  struct Between {
    int32_t first, second;
    float share;
  };

  static Between locate(const Axis& axis, int64_t pixel, int64_t points, bool nearest);
  bool find_winners(bool are_scores);
  void fill_row(Between rows, uint16_t* mask);
  bool list_segments(const Record& record);

  Memory& memory_;
  Floats grid_;
  int64_t classes_ = 0, grid_height_ = 0, grid_width_ = 0;
  List<uint16_t> winners_;  // The best class at each grid point.
  List<Between> columns_;
  List<float> blended_;
  List<uint16_t> mask_;
  List<uint32_t> counts_;
  List<edgeling_segment_info> segments_;
};

}  // namespace edgeling::tasks
