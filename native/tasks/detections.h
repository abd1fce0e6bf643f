// From boxes in the model's input to objects in the photo.
#pragma once

#include "tasks/floats.h"
#include "tasks/placement.h"

namespace edgeling::tasks {

class Detections {
 public:
  explicit Detections(Memory& memory)
      : found(memory), memory_(memory), boxes_(memory), scores_(memory), classes_(memory), ranking_(memory) {}

  // The results are boxes as [N, 4], and scores and classes as [N].
  Status find(const Record& record, Span<const edgeling_value> results, const Placement& placement, float threshold,
              Message& message);

  List<edgeling_detection> found;

 private:
  struct Ranked {
    float score;
    int32_t position;
  };

  bool repeats_a_better_one(const edgeling_detection& object, double most_overlap) const;

  Memory& memory_;
  Floats boxes_, scores_, classes_;
  List<Ranked> ranking_;
};

}  // namespace edgeling::tasks
