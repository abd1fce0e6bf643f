// Windows are cut as transformers' pipeline cuts them, with a sixth of each end for context.
#include "tasks/sound_input.h"

#include <math.h>

namespace edgeling::tasks {

Status SoundInput::open(const SoundSteps& steps, const edgeling_audio& audio, Message& message) {
  EL_TRY(resample_.open(audio, steps.rate, message));
  const int64_t hop = max<int64_t>(steps.hop, 1), most = steps.length.at_most(steps.length.most);
  longest_ = resample_.length() <= most || most < hop ? most : most / hop * hop;
  margin_ = (longest_ / hop + 3) / 6 * hop;
  return kOk;
}

size_t SoundInput::window_count() const {
  return static_cast<size_t>(1 + ceil_div(max<int64_t>(resample_.length() - longest_, 0), longest_ - 2 * margin_));
}

Status SoundInput::prepare(const Record& record, size_t index, Message& message) {
  const int64_t start = static_cast<int64_t>(index) * (longest_ - 2 * margin_);
  const int64_t length = min(longest_, resample_.length() - start);
  window = {start, length, index ? margin_ : 0, index + 1 < window_count() ? margin_ : 0,
            record.sound.length.at_least(length)};
  if (!samples_.assign(window.padded, 0) || !tensor.start(record.inputs[0], Shape::of(window.padded)))
    return memory_.report(message);
  EL_TRY(resample_.read(start, length, samples_.data(), message));
  if (record.sound.normalize) normalize();
  tensor.write(0, samples_.data(), DType::kFloat32, window.padded);
  tensor.finish();
  return kOk;
}

// To a mean of 0 and a variance of 1. Silence stays silent.
void SoundInput::normalize() {
  const Span<float> heard{samples_.data(), static_cast<size_t>(window.length)};
  double mean = 0, variance = 0;
  for (float sample : heard) mean += sample;
  mean /= static_cast<double>(heard.size);
  for (float sample : heard) variance += (sample - mean) * (sample - mean);
  const double factor = 1 / sqrt(variance / static_cast<double>(heard.size) + 1e-7);
  for (float& sample : heard) sample = static_cast<float>((sample - mean) * factor);
}

}  // namespace edgeling::tasks
