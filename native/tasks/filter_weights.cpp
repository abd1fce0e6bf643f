#include "tasks/filter_weights.h"

#include <math.h>

namespace edgeling::tasks {
namespace {

constexpr double kPi = 3.14159265358979323846;
constexpr int kPillowPrecision = 22;

// How far each filter reaches, in the order of `Filter`.
constexpr double kReach[] = {0.5, 0.5, 1, 1, 2, 3};

double sinc(double x) { return x == 0 ? 1 : sin(x * kPi) / (x * kPi); }

double response(Filter filter, double x) {
  const double distance = fabs(x);
  if (filter == Filter::kBox) return x > -0.5 && x <= 0.5;
  if (distance >= kReach[static_cast<int>(filter)]) return 0;
  if (filter == Filter::kBilinear) return 1 - distance;
  if (filter == Filter::kHamming) return x == 0 ? 1 : sinc(x) * (0.54f + 0.46f * cos(x * kPi));
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  // Keys's cubic, with a = -0.5.
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * -0.5;
}

double scale_of(const Axis& axis) { return static_cast<double>(axis.photo) / static_cast<double>(axis.resized); }

// A filter is widened when it shrinks an image, so that every pixel counts.
double reach_of(const Axis& axis, Filter filter) { return kReach[static_cast<int>(filter)] * max(scale_of(axis), 1.0); }

}  // namespace

FilterWeights::Window FilterWeights::weigh(const Axis& axis, Filter filter, int64_t pixel) {
  const double centre = (static_cast<double>(pixel) + 0.5) * scale_of(axis), reach = reach_of(axis, filter);
  const double narrowing = 1 / max(scale_of(axis), 1.0);
  const int64_t first = max<int64_t>(static_cast<int64_t>(centre - reach + 0.5), 0);
  const int64_t count = min(static_cast<int64_t>(centre + reach + 0.5), axis.photo) - first;
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += exact_[i] = response(filter, (static_cast<double>(first + i) - centre + 0.5) * narrowing);
  }
  for (int64_t i = 0; sum != 0 && i < count; ++i) exact_[i] /= sum;
  return {static_cast<int32_t>(first), static_cast<int32_t>(count)};
}

// Pillow adds the scale up pixel by pixel, and the rounding of that sum decides between two that are equally near.
void FilterWeights::pick_nearest(const Axis& axis) {
  double centre = scale_of(axis) / 2;
  for (int64_t i = -axis.first_shown(); i < axis.shown(); ++i, centre += scale_of(axis)) {
    if (i < 0) continue;
    windows[i] = {static_cast<int32_t>(min(static_cast<int64_t>(centre), axis.photo - 1)), 1};
    weights[i * taps] = 1 << precision;
  }
}

bool FilterWeights::compute(const Axis& axis, Filter filter, Resizer resizer, int64_t alignment) {
  const double span = 2 * reach_of(axis, filter) + 1e-6;  // With room for the rounding of a window's ends.
  const int64_t widest = filter == Filter::kNearest ? 1 : static_cast<int64_t>(span) + 1;
  taps = round_up(min(widest, axis.photo), alignment);
  if (!windows.resize(axis.shown()) || !weights.assign(axis.shown() * taps, 0) || !exact_.resize(taps)) return false;
  precision = kPillowPrecision;
  if (filter == Filter::kNearest) return pick_nearest(axis), true;

  // PyTorch keeps as many bits as let the largest weight of the whole axis fit in an int16.
  for (int64_t pixel = 0; resizer == Resizer::kTorch && pixel < axis.resized; ++pixel) {
    const Window window = weigh(axis, filter, pixel);
    for (int32_t i = 0; i < window.count; ++i) {
      while (precision > 1 && exact_[i] * (1 << precision) + 0.5 >= 32768) --precision;
    }
  }
  for (int64_t pixel = 0; pixel < axis.shown(); ++pixel) {
    windows[pixel] = weigh(axis, filter, axis.first_shown() + pixel);
    for (int32_t i = 0; i < windows[pixel].count; ++i) {
      weights[pixel * taps + i] = static_cast<int32_t>(round(exact_[i] * (1 << precision)));
    }
  }
  return true;
}

}  // namespace edgeling::tasks
