// One pass across and one down, with levels rounded to bytes in between. So their order shows in the last bit, and is
// that of Pillow 13 or PyTorch.
#include "tasks/resize.h"

namespace edgeling::tasks {
namespace {

// Every CPU has a fast dot product of int16, and a weight has 23 bits. So it is split in two.
constexpr int kLowBits = 11;
constexpr int64_t kVectorTaps = 8;

uint8_t to_level(int32_t sum, int precision) {
  return static_cast<uint8_t>(min(max((sum + (1 << (precision - 1))) >> precision, 0), 255));
}

// The two pixels on either side of a resized one, and the share of the second, in PyTorch's float32 arithmetic.
struct Neighbours {
  int64_t first, second;
  float share;
};

Neighbours neighbours(const Axis& axis, int64_t shown) {
  const float scale = static_cast<float>(axis.photo) / static_cast<float>(axis.resized);
  const float place = max(scale * (static_cast<float>(axis.first_shown() + shown) + 0.5f) - 0.5f, 0.0f);
  const int64_t first = min(static_cast<int64_t>(place), axis.photo - 1);
  return {first, min(first + 1, axis.photo - 1), min(place - static_cast<float>(first), 1.0f)};
}

// A pixel's three planes share the loads of its weights.
template <int kPlanes>
void filter_row(WideVectors vectors, const FilterWeights& filter, const int16_t* all_halves, const int16_t* source,
                size_t plane_size, int64_t first_column, uint8_t* to) {
  const FilterWeights::Window* windows = filter.windows.data();
  const size_t count = filter.windows.size();
  const int taps = static_cast<int>(filter.taps), precision = filter.precision;
  vectors.run([=] {
    for (size_t x = 0; x < count; ++x) {
      const int16_t *pixels = source + (windows[x].first - first_column), *halves = all_halves + 2 * x * taps;
      // A part of the sum may overflow where the whole does not, so they are unsigned.
      uint32_t high[kPlanes] = {}, low[kPlanes] = {};
      for (int i = 0; i < taps; ++i) {
        for (int c = 0; c < kPlanes; ++c) {
          high[c] += pixels[c * plane_size + i] * halves[i];
          low[c] += pixels[c * plane_size + i] * halves[taps + i];
        }
      }
      for (int c = 0; c < kPlanes; ++c)
        to[c * count + x] = to_level(static_cast<int32_t>((high[c] << kLowBits) + low[c]), precision);
    }
  });
}

template <class To, class From>
void copy_levels(WideVectors vectors, To* to, const From* from, size_t count) {
  vectors.run([=] {
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
  });
}

}  // namespace

bool Resize::start(FrameReader& frame, const PhotoSteps& steps, const Placement& placement) {
  frame_ = &frame;
  steps_ = &steps;
  placement_ = &placement;
  planes_ = steps.grey ? 1 : 3;
  const int64_t shown = placement.x.shown(), row_size = planes_ * shown;
  if (!levels_.resize(row_size)) return false;
  if (steps.resizer == Resizer::kPlain) {
    first_column_ = neighbours(placement.x, 0).first;
    columns_ = neighbours(placement.x, shown - 1).second + 1 - first_column_;
    plane_size_ = static_cast<size_t>(columns_);
    return frame.choose_columns(first_column_, columns_) && source_.resize(3 * plane_size_);
  }

  if (!across_.compute(placement.x, steps.filter, steps.resizer, kVectorTaps) ||
      !down_.compute(placement.y, steps.filter, steps.resizer, 1) || !halves_.resize(2 * across_.weights.size())) {
    return false;
  }
  const int64_t taps = across_.taps;
  for (int64_t x = 0; x < shown; ++x) {
    for (int64_t i = 0; i < taps; ++i) {
      const int32_t weight = across_.weights[x * taps + i];
      halves_[2 * x * taps + i] = static_cast<int16_t>(weight >> kLowBits);
      halves_[(2 * x + 1) * taps + i] = static_cast<int16_t>(weight & ((1 << kLowBits) - 1));
    }
  }
  first_column_ = across_.windows[0].first;
  columns_ = across_.windows.last().first + across_.windows.last().count - first_column_;
  plane_size_ = static_cast<size_t>(columns_ + taps);  // The last window's zero weights reach past the columns.
  next_row_ = 0;
  const int64_t rows_lost = placement.y.photo - placement.y.resized,
                columns_lost = placement.x.photo - placement.x.resized;
  is_down_first_ = steps.resizer == Resizer::kPillow && rows_lost > max<int64_t>(2 * columns_lost, 0);
  const int64_t ring_row = is_down_first_ ? planes_ * static_cast<int64_t>(plane_size_) : row_size;
  return frame.choose_columns(first_column_, columns_) && source_.assign(3 * plane_size_, 0) &&
         ring_.resize(down_.taps * ring_row) && sums_.resize(ring_row) && bytes_.resize(max(ring_row, row_size));
}

const float* Resize::row(int64_t y) {
  if (steps_->resizer == Resizer::kPlain) {
    blend(y);
    return levels_.data();
  }
  filter_down(y, bytes_.data());
  if (is_down_first_) {
    copy_levels(vectors, source_.data(), bytes_.data(), sums_.size());
    filter_across(bytes_.data());
  }
  copy_levels(vectors, levels_.data(), bytes_.data(), levels_.size());
  return levels_.data();
}

void Resize::read_source(int64_t y) {
  frame_->read(y, source_.data(), plane_size_);
  if (steps_->grey) make_grey(source_.data(), plane_size_, columns_);
}

void Resize::filter_across(uint8_t* to) const {
  (planes_ == 1 ? filter_row<1> : filter_row<3>)(vectors, across_, halves_.data(), source_.data(), plane_size_,
                                                 first_column_, to);
}

void Resize::filter_down(int64_t y, uint8_t* to) {
  const size_t size = sums_.size();
  const auto in_ring = [&](int64_t row) { return ring_.data() + row % down_.taps * size; };
  const FilterWeights::Window window = down_.windows[y];
  for (next_row_ = max<int64_t>(next_row_, window.first); next_row_ < window.first + window.count; ++next_row_) {
    read_source(next_row_);
    is_down_first_ ? copy_levels(vectors, in_ring(next_row_), source_.data(), size) : filter_across(in_ring(next_row_));
  }
  int32_t* sums = sums_.data();
  memset(sums, 0, size * sizeof(int32_t));
  for (int32_t i = 0; i < window.count; ++i) {
    vectors.run([=, levels = in_ring(window.first + i), weight = down_.weights[y * down_.taps + i]] {
      for (size_t x = 0; x < size; ++x) sums[x] += levels[x] * weight;
    });
  }
  vectors.run([=, precision = down_.precision] {
    for (size_t x = 0; x < size; ++x) to[x] = to_level(sums[x], precision);
  });
}

// Bilinear between the four nearest pixels, however much the frame shrinks, and with no rounding.
void Resize::blend(int64_t y) {
  const int64_t count = placement_->x.shown();
  const Neighbours rows = neighbours(placement_->y, y);
  for (float& level : levels_) level = 0;
  for (int second = 0; second < 2; ++second) {
    read_source(second ? rows.second : rows.first);
    const float weight = second ? rows.share : 1 - rows.share;
    for (int64_t x = 0; x < count; ++x) {
      const Neighbours columns = neighbours(placement_->x, x);
      for (int c = 0; c < planes_; ++c) {
        const float left = source_[c * plane_size_ + columns.first - first_column_];
        const float right = source_[c * plane_size_ + columns.second - first_column_];
        levels_[c * count + x] += weight * (left + columns.share * (right - left));
      }
    }
  }
}

}  // namespace edgeling::tasks
