#include "tasks/resample.h"

#include <math.h>

namespace edgeling::tasks {
namespace {

constexpr double kPi = 3.14159265358979323846;
constexpr int32_t kLeastRate = 1000, kMostRate = 768000, kMostChannels = 1024;
constexpr uint64_t kMostFrames = uint64_t{1} << 40;

// With this window, tones below 90% of the lower Nyquist frequency pass whole, and those above 104% lose over 80 dB.
constexpr double kZeroCrossings = 40, kCutoff = 0.97, kKaiserBeta = 8.6;
// Rates whose ratio needs more phases take the nearest of these.
constexpr int64_t kMostPhases = 4096;
constexpr int kLanes = 8;

// The modified Bessel function I0, by its series.
double bessel(double x) {
  double sum = 1, term = 1;
  for (int k = 1; term > 1e-12 * sum; ++k) sum += term *= x * x / (4.0 * k * k);
  return sum;
}

int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

float sample_at(const edgeling_audio& audio, int64_t index) {
  const uint8_t* bytes = static_cast<const uint8_t*>(audio.samples);
  switch (audio.dtype) {
    case EDGELING_UINT8: return static_cast<float>(bytes[index] - 128) / 128;
    case EDGELING_INT16: return static_cast<float>(load_unaligned<int16_t>(bytes + 2 * index)) / 32768;
    case EDGELING_INT32: return static_cast<float>(load_unaligned<int32_t>(bytes + 4 * index)) / 2147483648.0f;
    default: return load_unaligned<float>(bytes + 4 * index);
  }
}

float dot(const float* a, const float* b, int64_t count) {
  float lanes[kLanes] = {}, sum = 0;
  for (int64_t i = 0; i < count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += a[i + lane] * b[i + lane];
  }
  for (float lane : lanes) sum += lane;
  return sum;
}

Status check(const edgeling_audio& audio, Message& message) {
  if (!audio.samples || !audio.frames || uint64_t{audio.frames} / kMostFrames) {
    return message.set(EDGELING_ERROR_INPUT, "the sound has {} samples. Give at least one.",
                       audio.samples ? audio.frames : 0);
  }
  if (audio.rate < kLeastRate || audio.rate > kMostRate) {
    return message.set(EDGELING_ERROR_INPUT, "the sound's rate is {}. Give {} to {} samples a second.", audio.rate,
                       kLeastRate, kMostRate);
  }
  if (audio.channels < 0 || audio.channels > kMostChannels) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the sound has {} channels. Give 1 to {}, with a frame's channels side by side.", audio.channels,
                       kMostChannels);
  }
  const int32_t dtype = audio.dtype;
  if (dtype == EDGELING_FLOAT32 || dtype == EDGELING_INT16 || dtype == EDGELING_INT32 || dtype == EDGELING_UINT8)
    return kOk;
  return message.set(EDGELING_ERROR_INPUT, "the sound's dtype is {}. Give float32, int16, int32 or uint8 samples.",
                     dtype);
}

}  // namespace

Status Resample::open(const edgeling_audio& audio, int32_t rate, Message& message) {
  EL_TRY(check(audio, message));
  const bool has_weights = audio.rate == audio_.rate && rate == rate_;
  audio_ = audio;
  audio_.channels = max(audio.channels, 1);
  rate_ = rate;
  if (has_weights || audio.rate == rate || compute_weights()) return kOk;
  rate_ = 0;
  return memory_.report(message);
}

bool Resample::compute_weights() {
  const double bandwidth = kCutoff * min(static_cast<double>(rate_) / audio_.rate, 1.0);
  const double reach = kZeroCrossings / bandwidth, peak = bessel(kKaiserBeta);
  taps_ = round_up(2 * static_cast<int64_t>(reach) + 2, kLanes);
  // A narrow filter changes slowly, and needs fewer phases.
  phases_ = min(rate_ / common_divisor(rate_, audio_.rate), static_cast<int64_t>(kMostPhases * bandwidth) + 1);
  if (!weights_.resize(phases_ * taps_)) return false;
  for (int64_t phase = 0; phase < phases_; ++phase) {
    for (int64_t i = 0; i < taps_; ++i) {
      const double distance =
          static_cast<double>(i + 1 - taps_ / 2) - static_cast<double>(phase) / static_cast<double>(phases_);
      const double angle = kPi * bandwidth * distance, inside = 1 - distance * distance / (reach * reach);
      const double window = inside > 0 ? bessel(kKaiserBeta * sqrt(inside)) / peak : 0;
      weights_[phase * taps_ + i] = static_cast<float>(bandwidth * window * (angle == 0 ? 1 : sin(angle) / angle));
    }
  }
  return true;
}

// Frames outside the sound are silent.
Status Resample::mix(int64_t first, int64_t count, float* to, Message& message) const {
  const int64_t channels = audio_.channels;
  for (int64_t frame = first; frame < first + count; ++frame) {
    const bool is_inside = frame >= 0 && frame < static_cast<int64_t>(audio_.frames);
    float sum = 0;
    for (int64_t c = 0; is_inside && c < channels; ++c) sum += sample_at(audio_, frame * channels + c);
    if (!isfinite(sum))
      return message.set(EDGELING_ERROR_INPUT, "the sound's sample {} is NaN or infinite. Repair it.", frame);
    to[frame - first] = sum / static_cast<float>(channels);
  }
  return kOk;
}

Status Resample::read(int64_t first, int64_t count, float* to, Message& message) {
  if (audio_.rate == rate_) return mix(first, count, to, message);
  const int64_t start = first * audio_.rate / rate_ + 1 - taps_ / 2;
  const int64_t needed = count * audio_.rate / rate_ + taps_ + 2;
  if (!mixed_.resize(needed)) return memory_.report(message);
  EL_TRY(mix(start, needed, mixed_.data(), message));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t scaled = (first + i) * audio_.rate;
    const int64_t phase = (scaled % rate_ * phases_ + rate_ / 2) / rate_;  // It may round up to the next sample.
    const int64_t earliest = scaled / rate_ + phase / phases_ + 1 - taps_ / 2;
    to[i] = dot(&mixed_[earliest - start], &weights_[phase % phases_ * taps_], taps_);
  }
  return kOk;
}

}  // namespace edgeling::tasks
