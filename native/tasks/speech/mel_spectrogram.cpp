#include "tasks/speech/mel_spectrogram.h"

#include <math.h>

namespace edgeling::tasks {
namespace {

constexpr int64_t kBlockFrames = 16 * FrameSpectra::kFrames;
// Levels are base-10 logarithms of power. Those further than kRange below the loudest are raised to that.
constexpr float kLeastPower = 1e-10f, kLeastLevel = -10, kRange = 8;

bool is_silent(const float* samples, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if (samples[i] != 0) return false;
  }
  return true;
}

}  // namespace

Status MelSpectrogram::compute(const MelSteps& steps, const edgeling_audio& audio, Message& message) {
  EL_TRY(resample_.open(audio, steps.rate, message));
  steps_ = steps;
  padded_length_ = max(resample_.length(), int64_t{steps.window_frames} * steps.hop);
  frames_ = padded_length_ / steps.hop;
  loudest_ = kLeastLevel;
  if (!levels_.assign(product(frames_, int64_t{steps.bands}), kLeastLevel) || !spectra_.open(steps.frame_length) ||
      !find_bins()) {
    return memory_.report(message);
  }
  for (int64_t block = 0; block < frames_; block += kBlockFrames) {
    EL_TRY(read_block(block, message));
    for (int64_t frame = block; frame < min(block + kBlockFrames, frames_); frame += FrameSpectra::kFrames) {
      add_frames(frame, &samples_[(frame - block) * steps.hop]);
    }
  }
  return kOk;
}

bool MelSpectrogram::find_bins() {
  if (!bins_.resize(steps_.bands)) return false;
  for (int32_t band = 0; band < steps_.bands; ++band) {
    const auto is_zero = [&](int32_t bin) { return steps_.filters[band * steps_.bins() + bin] == 0; };
    BinRange& range = bins_[band] = {0, steps_.bins()};
    while (range.first < range.end && is_zero(range.first)) ++range.first;
    while (range.first < range.end && is_zero(range.end - 1)) --range.end;
  }
  return true;
}

// A frame is centred on its sample. Where it reaches past either end of the padded sound, that is mirrored.
Status MelSpectrogram::read_block(int64_t first_frame, Message& message) {
  const int64_t first = first_frame * steps_.hop - steps_.frame_length / 2;
  const int64_t end = first + kBlockFrames * steps_.hop + steps_.frame_length;
  if (!samples_.assign(end - first, 0)) return memory_.report(message);
  const int64_t first_heard = max<int64_t>(first, 0), end_heard = min(end, resample_.length());
  if (first_heard < end_heard) {
    EL_TRY(resample_.read(first_heard, end_heard - first_heard, &samples_[first_heard - first], message));
  }
  const auto mirror = [&](int64_t sample, int64_t edge) {
    const int64_t image = 2 * edge - sample;
    if (first <= image && image < end) samples_[sample - first] = samples_[image - first];
  };
  for (int64_t sample = first; sample < 0; ++sample) mirror(sample, 0);
  for (int64_t sample = padded_length_; sample < end; ++sample) mirror(sample, padded_length_ - 1);
  return kOk;
}

void MelSpectrogram::add_frames(int64_t first_frame, const float* samples) {
  if (is_silent(samples, (FrameSpectra::kFrames - 1) * steps_.hop + steps_.frame_length)) return;
  const FrameSpectra::Point* powers = spectra_.powers(samples, steps_.hop);
  const int count = static_cast<int>(min<int64_t>(FrameSpectra::kFrames, frames_ - first_frame));
  for (int32_t band = 0; band < steps_.bands; ++band) {
    FrameSpectra::Lanes power{};
    for (int32_t bin = bins_[band].first; bin < bins_[band].end; ++bin) {
      power += powers[bin].real * static_cast<float>(steps_.filters[band * steps_.bins() + bin]);
    }
    float* levels = &levels_[band * frames_ + first_frame];
    for (int frame = 0; frame < count; ++frame) {
      const float heard = power[frame];
      levels[frame] = heard < kLeastPower ? kLeastLevel : log10f(heard);
      loudest_ = max(loudest_, levels[frame]);
    }
  }
}

void MelSpectrogram::copy_window(int64_t first_frame, float* to) const {
  const int64_t heard = min<int64_t>(steps_.window_frames, frames_ - first_frame);
  const float floor = loudest_ - kRange;
  for (int32_t band = 0; band < steps_.bands; ++band, to += steps_.window_frames) {
    const float* levels = &levels_[band * frames_ + first_frame];
    // Speech then lies between about -1 and 1.
    for (int64_t i = 0; i < heard; ++i) to[i] = ((levels[i] < floor ? floor : levels[i]) + 4) / 4;
    for (int64_t i = heard; i < steps_.window_frames; ++i) to[i] = 0;
  }
}

}  // namespace edgeling::tasks
