// The answer is that of resizing the scores bilinearly and taking the best. But the resized scores, which would be
// gigabytes for a large photo, are computed only where classes meet: one that wins at a cell's four corners wins
// inside.
#include "tasks/segments.h"

#include <stdlib.h>

namespace edgeling::tasks {

Status Segments::find(const Record& record, const edgeling_value& result, const Placement& placement,
                      Message& message) {
  const bool are_scores = is_float(static_cast<DType>(result.dtype));
  EL_TRY(grid_.read(result, are_scores ? 3 : 2, message));
  classes_ = are_scores ? grid_.shape[0] : 1;
  grid_height_ = grid_.shape[are_scores];
  grid_width_ = grid_.shape[are_scores + 1];
  if (!grid_.shape.numel() || classes_ > EDGELING_UNSEEN) return Floats::refuse_results(message);
  EL_TRY(refuse_nan(grid_, message));

  const int64_t width = placement.x.photo, height = placement.y.photo;
  if (!find_winners(are_scores) || !columns_.resize(width) || !blended_.resize(3 * classes_) ||
      !mask_.resize(width * height)) {
    return memory_.report(message);
  }
  for (int64_t x = 0; x < width; ++x) columns_[x] = locate(placement.x, x, grid_width_, !are_scores);
  for (int64_t y = 0; y < height; ++y) fill_row(locate(placement.y, y, grid_height_, !are_scores), &mask_[y * width]);
  if (!list_segments(record)) return memory_.report(message);
  found = {segments_.data(), segments_.size(), mask_.data(), static_cast<int32_t>(width), static_cast<int32_t>(height)};
  return kOk;
}

Segments::Between Segments::locate(const Axis& axis, int64_t pixel, int64_t points, bool nearest) {
  const double share_of_input = axis.to_input(static_cast<double>(pixel) + 0.5) / static_cast<double>(axis.input);
  if (share_of_input < 0 || share_of_input > 1) return {-1, -1, 0};
  const double place = max(share_of_input * static_cast<double>(points) - (nearest ? 0 : 0.5), 0.0);
  const int32_t last = static_cast<int32_t>(points - 1), first = min(static_cast<int32_t>(place), last);
  return {first, nearest ? first : min(first + 1, last), static_cast<float>(place - first)};
}

bool Segments::find_winners(bool are_scores) {
  const int64_t points = grid_height_ * grid_width_;
  if (!winners_.assign(points, 0) || !blended_.resize(points)) return false;
  if (!are_scores) {
    for (int64_t i = 0; i < points; ++i) {
      const float number = grid_.data[i];
      winners_[i] = number >= 0 && number < EDGELING_UNSEEN ? static_cast<uint16_t>(number) : EDGELING_UNSEEN;
    }
    return true;
  }
  float* __restrict best = blended_.data();
  uint16_t* __restrict winners = winners_.data();
  memcpy(best, grid_.data, static_cast<size_t>(points) * sizeof(float));
  for (int64_t c = 1; c < classes_; ++c) {
    const float* scores = grid_.data + c * points;
    for (int64_t i = 0; i < points; ++i) {
      winners[i] = scores[i] > best[i] ? static_cast<uint16_t>(c) : winners[i];
      best[i] = max(best[i], scores[i]);
    }
  }
  return true;
}

void Segments::fill_row(Between rows, uint16_t* mask) {
  const int64_t above = rows.first * grid_width_, below = rows.second * grid_width_;
  float *left = blended_.data(), *right = left + classes_, *between = right + classes_;
  int32_t blended_column = -1;
  for (const Between& columns : columns_) {
    if (rows.first < 0 || columns.first < 0) {
      *mask++ = EDGELING_UNSEEN;
      continue;
    }
    const uint16_t corner = winners_[above + columns.first];
    if (corner == winners_[above + columns.second] && corner == winners_[below + columns.first] &&
        corner == winners_[below + columns.second]) {
      *mask++ = corner;
      continue;
    }
    for (int64_t c = 0; blended_column != columns.first && c < classes_; ++c) {
      const float* scores = grid_.data + c * grid_height_ * grid_width_;
      left[c] = (1 - rows.share) * scores[above + columns.first] + rows.share * scores[below + columns.first];
      right[c] = (1 - rows.share) * scores[above + columns.second] + rows.share * scores[below + columns.second];
    }
    blended_column = columns.first;
    for (int64_t c = 0; c < classes_; ++c) between[c] = (1 - columns.share) * left[c] + columns.share * right[c];
    *mask++ = static_cast<uint16_t>(best_of(between, classes_));
  }
}

bool Segments::list_segments(const Record& record) {
  if (!counts_.assign(EDGELING_UNSEEN + 1, 0)) return false;
  for (uint16_t index : mask_) ++counts_[index];
  segments_.clear();
  for (int32_t index = 0; index < EDGELING_UNSEEN; ++index) {
    const float share = static_cast<float>(counts_[index] / static_cast<double>(mask_.size()));
    if (counts_[index] && !segments_.push({record.label(index), index, share})) return false;
  }
  if (!segments_.size()) return true;
  qsort(segments_.data(), segments_.size(), sizeof(edgeling_segment_info), [](const void* left, const void* right) {
    const auto &a = *static_cast<const edgeling_segment_info*>(left),
               &b = *static_cast<const edgeling_segment_info*>(right);
    return rank_order(a.share, a.index, b.share, b.index);
  });
  return true;
}

}  // namespace edgeling::tasks
