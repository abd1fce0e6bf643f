#include "tasks/detections.h"

#include <stdlib.h>

namespace edgeling::tasks {
namespace {

constexpr float kMostClasses = 1 << 24;

float area(const edgeling_detection& box) { return (box.x1 - box.x0) * (box.y1 - box.y0); }

// The intersection over the union.
float overlap(const edgeling_detection& a, const edgeling_detection& b) {
  const float shared = max(min(a.x1, b.x1) - max(a.x0, b.x0), 0.0f) * max(min(a.y1, b.y1) - max(a.y0, b.y0), 0.0f);
  return shared / (area(a) + area(b) - shared);
}

}  // namespace

Status Detections::find(const Record& record, Span<const edgeling_value> results, const Placement& placement,
                        float threshold, Message& message) {
  if (results.size != 3) return Floats::refuse_results(message);
  EL_TRY(boxes_.read(results[0], 2, message));
  EL_TRY(scores_.read(results[1], 1, message));
  EL_TRY(classes_.read(results[2], 1, message));
  const int64_t count = scores_.shape[0];
  if (boxes_.shape != Shape::of(count, 4) || classes_.shape[0] != count) return Floats::refuse_results(message);
  EL_TRY(refuse_nan(scores_, message));

  ranking_.clear();
  for (int32_t i = 0; i < count; ++i) {
    if (scores_.data[i] > threshold && !ranking_.push({scores_.data[i], i})) return memory_.report(message);
  }
  if (ranking_.size()) {
    qsort(ranking_.data(), ranking_.size(), sizeof(Ranked), [](const void* left, const void* right) {
      const auto &a = *static_cast<const Ranked*>(left), &b = *static_cast<const Ranked*>(right);
      return rank_order(a.score, a.position, b.score, b.position);
    });
  }

  const auto in_photo = [&](const Axis& axis, double place) {
    return static_cast<float>(axis.to_photo(record.relative_boxes ? place * static_cast<double>(axis.input) : place));
  };
  found.clear();
  for (const Ranked& ranked : ranking_) {
    const float *box = boxes_.data + 4 * ranked.position, number = classes_.data[ranked.position];
    const int32_t index = fabsf(number) <= kMostClasses ? static_cast<int32_t>(number) : -1;
    const edgeling_detection object{record.label(index),
                                    index,
                                    ranked.score,
                                    in_photo(placement.x, box[0]),
                                    in_photo(placement.y, box[1]),
                                    in_photo(placement.x, box[2]),
                                    in_photo(placement.y, box[3])};
    if (record.most_overlap > 0 && repeats_a_better_one(object, record.most_overlap)) continue;
    if (!found.push(object)) return memory_.report(message);
  }
  return kOk;
}

bool Detections::repeats_a_better_one(const edgeling_detection& object, double most_overlap) const {
  for (const edgeling_detection& better : found) {
    if (better.index == object.index && overlap(better, object) > most_overlap) return true;
  }
  return false;
}

}  // namespace edgeling::tasks
